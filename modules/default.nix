{ lib, pkgs, ... }:
{
  imports = import ./release.nix { inherit lib; } [
    ./addons.nix
    ./cni.nix
    ./containerd.nix
    ./dns.nix
    ./firewall.nix
    ./hardware.nix
    ./images.nix
    ./kubelet.nix
    ./kubelet-checks.nix
    ./kubelet-credential.nix
    ./leave.nix
    ./network.nix
    ./network-pods.nix
    ./node-system.nix
    ./ordering.nix
    ./other-kubelets.nix
    ./reboot.nix
    ./registries.nix
    ./scuttle.nix
    ./scuttle-checks.nix
    ./scuttle-options.nix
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
