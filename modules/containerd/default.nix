{
  config,
  lib,
  pkgs,
  ...
}:
let
  cfg = config.services.slipway.containerd;
  inherit (config.virtualisation.containerd) settings;
  cri = settings.plugins."io.containerd.grpc.v1.cri";

  # The programs that a snapshotter runs. NixOS adds `zfs` itself, and the others run none.
  snapshotterTools = {
    devmapper = [
      pkgs.e2fsprogs
      pkgs.lvm2
      pkgs.util-linux
      pkgs.xfsprogs
    ];
    erofs = [
      pkgs.e2fsprogs
      pkgs.erofs-utils
    ];
    fuse-overlayfs = [
      pkgs.fuse-overlayfs
      pkgs.fuse3
    ];
  };

  # CRI and each of its runtimes can name one, in the layout of version 2 or of a later one.
  chosenSnapshotters = lib.catAttrs "snapshotter" (
    [
      cri.containerd
      (settings.plugins."io.containerd.cri.v1.images" or { })
    ]
    ++ lib.attrValues cri.containerd.runtimes
    ++ lib.attrValues (settings.plugins."io.containerd.cri.v1.runtime".containerd.runtimes or { })
  );

  # NixOS picks the zfs snapshotter wherever ZFS is enabled, but that works only on a dataset.
  zfsRoot = "${settings.root or "/var/lib/containerd"}/io.containerd.snapshotter.v1.zfs";
  fileSystems = import ../lib/file-systems.nix { inherit config lib; };
  hasDataset = (fileSystems.holding zfsRoot).fsType or null == "zfs";

  isUsed =
    name:
    lib.elem name chosenSnapshotters || settings.plugins ? "io.containerd.snapshotter.v1.${name}";
in
{
  imports = [
    ./checks.nix
    ./images.nix
  ];

  options.services.slipway.containerd.enable = lib.mkOption {
    type = lib.types.bool;
    default = config.services.slipway.enable;
    defaultText = lib.literalExpression "config.services.slipway.enable";
    description = ''
      Whether to set up containerd for kubelet. Further settings go in
      `virtualisation.containerd.settings`.
    '';
  };

  config = lib.mkIf cfg.enable {
    virtualisation.containerd = {
      enable = true;
      settings = {
        # Otherwise containerd keeps running, uselessly, when its CRI plugin fails to load.
        required_plugins = [ "io.containerd.grpc.v1.cri" ];
        plugins."io.containerd.grpc.v1.cri".containerd = {
          runtimes.runc = {
            runtime_type = "io.containerd.runc.v2";
            options.SystemdCgroup = true;
          };
          # Between NixOS's default and a user's mkDefault.
          snapshotter = lib.mkIf (config.boot.zfs.enabled && !hasDataset) (
            lib.mkOverride 1400 "overlayfs"
          );
        };
      };
    };

    systemd.services.containerd = {
      # Pulling an image and tearing down a pod's network both need the network.
      wants = [ "network-online.target" ];
      after = [
        "network-online.target"
        "nss-lookup.target"
      ];
      path = lib.concatLists (
        lib.mapAttrsToList (name: lib.optionals (isUsed name)) snapshotterTools
      );
      # A deploy restarts it in one step, not leaving it stopped during activation.
      stopIfChanged = false;
      serviceConfig.RestartSec = lib.mkForce 2;
    };
  };
}
