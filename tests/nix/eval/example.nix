# The example fleet, once worker-1's own files have been copied, and no other machine's.
{ lib, ... }:
let
  fleet = import ../../../hosts {
    nixpkgs.lib = lib // {
      nixosSystem = system: { imports = system.modules; };
    };
    slipway.nixosModules.default = ../../../modules;
    ownFiles = ./example;
  };
  machines = fleet.nixosConfigurations;

  refusesToBuild =
    config:
    lib.any (check: lib.hasSuffix "lacks-its-own-configuration" check.name) config.system.checks;
  isValid = config: lib.all (check: check.assertion) config.assertions;
in
{
  "a machine keeps its own disks, boot loader and network, under the fleet's name" = {
    module = machines.worker-1;
    check =
      config:
      config.fileSystems."/".device == "/dev/vda1"
      && lib.elem "virtio_blk" config.boot.initrd.availableKernelModules
      && !config.boot.loader.systemd-boot.enable
      && !config.networking.useDHCP
      && config.systemd.services ? network-addresses-ens3
      && config.system.stateVersion == "25.11"
      && config.services.slipway.kubelet.nodeName == "worker-1"
      && config.warnings == [ ]
      && isValid config
      && !refusesToBuild config;
  };

  "a machine without its own files evaluates, but says so and does not build" = {
    module = machines.control-plane;
    check =
      config:
      isValid config
      && refusesToBuild config
      && lib.any (lib.hasInfix "machines/control-plane/configuration.nix") config.warnings;
  };
}
