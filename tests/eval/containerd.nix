{ lib, ... }:
let
  containerd = module: {
    imports = [ module ];
    services.slipway.containerd.enable = true;
  };
  cri = config: config.virtualisation.containerd.settings.plugins."io.containerd.grpc.v1.cri";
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
