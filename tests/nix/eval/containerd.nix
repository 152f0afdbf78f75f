{ lib, pkgs, ... }:
let
  containerd = module: {
    imports = [ module ];
    services.slipway.containerd.enable = true;
  };
  cri = config: config.virtualisation.containerd.settings.plugins."io.containerd.grpc.v1.cri";
  runs = config: package: lib.elem package config.systemd.services.containerd.path;
  importCommand = config: config.systemd.services.slipway-images.serviceConfig.ExecStart;
  criSettings =
    settings:
    containerd {
      virtualisation.containerd.settings.plugins."io.containerd.grpc.v1.cri" = settings;
    };
  withZfs =
    types:
    containerd {
      boot.supportedFilesystems.zfs = true;
      networking.hostId = "00000001";
      fileSystems = lib.mapAttrs (_: fsType: {
        inherit fsType;
        device = "disk";
      }) types;
    };
  snapshotterIs = name: config: (cri config).containerd.snapshotter == name;
in
{
  "alone, it has a preloaded pause image and keeps its shims across a restart" = {
    module = containerd { };
    check =
      config:
      let
        service = config.systemd.services.containerd.serviceConfig;
      in
      config.services.slipway.containerd.images ? ${(cri config).sandbox_image}
      &&
        config.virtualisation.containerd.settings.required_plugins == [
          "io.containerd.grpc.v1.cri"
        ]
      && service.RuntimeDirectoryPreserve == "yes"
      && service.KillMode == "process"
      && (service.LimitNOFILE or null) != "infinity"
      && !(config.systemd.units ? "kubelet.service");
  };

  "a pause image from a registry is not preloaded" = {
    module = containerd {
      services.slipway.containerd.pauseImage = "registry.k8s.io/pause:3.10.2";
    };
    check =
      config:
      (cri config).sandbox_image == "registry.k8s.io/pause:3.10.2"
      && !(config.systemd.units ? "slipway-images.service");
  };

  "with ZFS, containerd has its tool and the import names no snapshotter" = {
    module = withZfs { "/" = "zfs"; };
    check =
      config:
      (cri config).containerd.snapshotter == "zfs"
      && runs config config.boot.zfs.package
      && lib.hasInfix ''/bin/slipway-images" "import" "localhost/'' (importCommand config);
  };

  "with a dataset for the snapshotter alone, it is ZFS's" = {
    module = withZfs {
      "/" = "ext4";
      "/var/lib/containerd/io.containerd.snapshotter.v1.zfs" = "zfs";
    };
    check = snapshotterIs "zfs";
  };

  "with ZFS for other data only, the snapshotter is overlayfs" = {
    module = withZfs {
      "/" = "ext4";
      "/var/lib/container" = "zfs";
    };
    check = snapshotterIs "overlayfs";
  };

  "with containerd on a disk of its own beside ZFS, the snapshotter is overlayfs" = {
    module = withZfs {
      "/" = "zfs";
      "/var/lib/containerd" = "ext4";
    };
    check = snapshotterIs "overlayfs";
  };

  "a user's choice of ZFS stands, for a dataset that ZFS mounts by itself" = {
    module.imports = [
      (withZfs { "/" = "ext4"; })
      (criSettings { containerd.snapshotter = lib.mkDefault "zfs"; })
    ];
    check = snapshotterIs "zfs";
  };

  "CRI's snapshotter has its tools, and no other's" = {
    module = criSettings { containerd.snapshotter = "erofs"; };
    check = config: runs config pkgs.erofs-utils && !runs config pkgs.lvm2;
  };

  "a runtime's own snapshotter has its tools" = {
    module = criSettings { containerd.runtimes.kata.snapshotter = "devmapper"; };
    check = config: runs config pkgs.lvm2 && runs config pkgs.util-linux;
  };

  "a snapshotter that is only configured has its tools" = {
    module = containerd {
      virtualisation.containerd.settings.plugins."io.containerd.snapshotter.v1.devmapper" = {
        pool_name = "pods";
      };
    };
    check = config: runs config pkgs.lvm2;
  };

  "images go to the socket that containerd is given" = {
    module = containerd { virtualisation.containerd.settings.grpc.address = "/run/other.sock"; };
    check = config: lib.hasInfix ''"--cri-socket=/run/other.sock"'' (importCommand config);
  };

  "a short pause name" = {
    module = containerd { services.slipway.containerd.pauseImage = "pause:latest"; };
    refused = "lacks its registry or its tag";
  };

  "cgroupfs" = {
    module = containerd {
      virtualisation.containerd.settings.plugins."io.containerd.grpc.v1.cri" = {
        containerd.runtimes.runc.options.SystemdCgroup = lib.mkForce false;
      };
    };
    refused = "SystemdCgroup";
  };

  "CRI disabled" = {
    module = containerd {
      virtualisation.containerd.settings.disabled_plugins = [ "io.containerd.grpc.v1.cri" ];
    };
    refused = "disabled_plugins";
  };
}
