{ lib, ... }:
let
  beside = module: {
    imports = [ module ];
    services.slipway.scuttle.enable = true;
  };
  found = config: {
    inherit (config.services.slipway.scuttle)
      kubeletService
      criService
      criSocket
      nodeName
      ;
  };
  kubeconfig = config: config.services.slipway.scuttle.kubeconfigPath;
  clear = config: config.systemd.services.scuttle-clear-pods;
  staysOut =
    name: config:
    lib.hasInfix "ConditionPathExists=!/var/lib/slipway/left" config.systemd.units.${name}.text;
in
{
  "services.kubernetes" = {
    module = beside {
      networking.domain = "Example.org";
      services.kubernetes = {
        roles = [ "node" ];
        masterAddress = "192.0.2.10";
      };
    };
    check =
      config:
      found config == {
        kubeletService = "kubelet.service";
        criService = "containerd.service";
        criSocket = "unix:///run/containerd/containerd.sock";
        nodeName = "nixos.example.org";
      }
      &&
        lib.hasInfix (builtins.unsafeDiscardStringContext "--kubeconfig=${kubeconfig config}")
          config.systemd.units."kubelet.service".text
      && staysOut "kubelet.service" config;
  };

  "k3s outlasts the clean-up, which needs its containerd" = {
    module = beside {
      services.k3s = {
        enable = true;
        nodeName = "edge-1";
      };
    };
    check =
      config:
      found config == {
        kubeletService = "k3s.service";
        criService = "k3s.service";
        criSocket = "/run/k3s/containerd/containerd.sock";
        nodeName = "edge-1";
      }
      && kubeconfig config == "/var/lib/rancher/k3s/agent/kubelet.kubeconfig"
      && lib.elem "k3s.service" (clear config).after
      && (clear config).before == [ ]
      && !((clear config).serviceConfig ? ExecStart)
      && !lib.hasInfix "--kubelet-stopped" (clear config).serviceConfig.ExecStop
      && lib.hasInfix "--control-plane" config.systemd.services.scuttle.serviceConfig.ExecStart
      && staysOut "k3s.service" config;
  };

  "k3s without its place in the order" = {
    module = beside {
      services.k3s.enable = true;
      services.slipway.scuttle.criService = null;
    };
    refused = "k3s's containerd stops with k3s";
  };

  "an RKE2 agent" = {
    module = beside {
      services.rke2 = {
        enable = true;
        role = "agent";
      };
    };
    check =
      config:
      (found config).criService == "rke2-agent.service"
      && lib.hasInfix "/rke2/" (kubeconfig config);
  };

  "a kubelet in a container, with its paths as the host has them" = {
    module = beside {
      virtualisation.containerd.enable = true;
      virtualisation.oci-containers = {
        backend = "docker";
        containers.kubelet = {
          image = "registry.example.org/kubelet:v1.34.3";
          volumes = [
            "/srv/k:/etc/k"
            "/srv/kubernetes:/etc/kubernetes:ro"
            "/run:/host/run"
          ];
          cmd = [
            "--kubeconfig=/etc/kubernetes/kubeconfig"
            "--container-runtime-endpoint=unix:///host/run/containerd/containerd.sock"
          ];
        };
      };
    };
    check =
      config:
      found config == {
        kubeletService = "docker-kubelet.service";
        criService = "containerd.service";
        criSocket = "/run/containerd/containerd.sock";
        nodeName = "nixos";
      }
      && kubeconfig config == "/srv/kubernetes/kubeconfig"
      && lib.hasInfix "Before=scuttle.service" config.systemd.units."docker-.scope".text;
  };
}
