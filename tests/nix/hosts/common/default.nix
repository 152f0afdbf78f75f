# What every host of the lab has, in the guest and in the NixOS VM tests alike.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (config.lab) number;
in
{
  imports = [
    ../../../../modules
    ./network.nix
  ];

  options.lab.number = lib.mkOption {
    type = lib.types.ints.positive;
    default = 1;
    description = "Which of the lab's nodes this is. Its name, address and pod network follow.";
  };

  options.lab.render = {
    units = lib.mkOption {
      type = lib.types.listOf lib.types.str;
      default = [ ];
      description = "Units to render besides those that Slipway's modules define.";
    };
    packagedUnits = lib.mkOption {
      type = lib.types.listOf lib.types.str;
      default = [ ];
      description = "Units that the guest's systemd ships, to enable and amend as NixOS does.";
    };
    etc = lib.mkOption {
      type = lib.types.listOf lib.types.str;
      default = [ ];
      description = "Files of `environment.etc` to render besides those of Slipway's modules.";
    };
    files = lib.mkOption {
      type = lib.types.attrsOf lib.types.str;
      default = { };
      description = "Texts by absolute path, for store files that only a build would write.";
    };
  };

  config.services.slipway = {
    enable = true;

    kubelet = {
      nodeName = "worker-${toString number}";
      server = "https://192.168.1.1:6443";
      caFile = "/var/lib/secrets/ca.crt";
      certFile = lib.mkDefault "/var/lib/secrets/node.crt";
      keyFile = lib.mkDefault "/var/lib/secrets/node.key";
      extraArgs = [
        "--node-ip=192.168.1.${toString (number + 1)}"
        "--housekeeping-interval=1h"
      ];
      labels."example.org/pool" = "lab";
      # Gathering statistics, here and by the flag above, would use up an emulated CPU.
      settings = {
        evictionHard = { };
        localStorageCapacityIsolation = false;
        makeIPTablesUtilChains = false;
        volumeStatsAggPeriod = "-1s";
      };
      cni.networks."10-lab.conflist" = {
        cniVersion = "1.0.0";
        name = "lab";
        plugins = lib.singleton {
          type = "bridge";
          bridge = "cni0";
          isDefaultGateway = true;
          ipam = {
            type = "host-local";
            subnet = "10.244.${toString number}.0/24";
          };
        };
      };
    };

    containerd.images."localhost/busybox:lab" = pkgs.dockerTools.buildImage {
      name = "busybox";
      copyToRoot = pkgs.busybox;
    };

    scuttle.drainTimeout = lib.mkDefault 400;
  };
}
