# The next generation of `worker`: another Slipway, and new settings for each of its units.
{ pkgs, ... }:
{
  imports = [ ./worker.nix ];

  services.slipway = {
    package = (pkgs.callPackage ../../../go/package.nix { }).overrideAttrs {
      pname = "slipway-next";
    };
    kubelet.settings.maxPods = 50;
    scuttle.drainTimeout = 500;
  };
  virtualisation.containerd.settings.debug.level = "warn";
}
