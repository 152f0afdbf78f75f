{ lib, pkgs, ... }:
{
  imports = import ./lib/release.nix { inherit lib; } [
    ./addons
    ./containerd
    ./dns
    ./hardware
    ./kubelet
    ./network
    ./reboot
    ./registries
    ./scuttle
    ./secrets
    ./state
  ];

  options.services.slipway = {
    enable = lib.mkEnableOption (
      "a whole Kubernetes worker: containerd, kubelet, and a clean departure at shutdown"
    );

    package = lib.mkOption {
      type = lib.types.package;
      default = pkgs.callPackage ../go/package.nix { };
      defaultText = lib.literalMD "the helper, built from the same source as the modules";
      description = "The package with the `slipway` program.";
    };

    manifests = lib.mkOption {
      type = lib.types.path;
      readOnly = true;
      default = ../manifests;
      defaultText = lib.literalMD "Slipway's `manifests` folder";
      description = ''
        The RBAC for TLS bootstrap, deleting a Node and the fleet lock, to give to
        `services.slipway.addons`.
      '';
    };
  };
}
