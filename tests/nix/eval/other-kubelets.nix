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

  "kubeadm's unit needs no setting" = {
    module = beside {
      virtualisation.containerd.enable = true;
      systemd.services.kubelet.serviceConfig = {
        EnvironmentFile = "-/var/lib/kubelet/kubeadm-flags.env";
        ExecStart = "/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_KUBEADM_ARGS";
      };
    };
    check =
      config:
      kubeconfig config == "/etc/kubernetes/kubelet.conf"
      && (found config).criService == "containerd.service"
      && (clear config).before == [ "kubelet.service" ];
  };

  "a hand-written unit's own flags are followed" = {
    module = beside {
      virtualisation.containerd.enable = true;
      systemd.services.kubelet = {
        environment.ARGS = "--bootstrap-kubeconfig=/srv/first --kubeconfig /srv/kubelet.conf";
        serviceConfig.Environment = [ "\"MORE=--hostname-override=Edge-7\"" ];
        script = ''
          exec kubelet $ARGS $MORE \
            --container-runtime-endpoint=unix:///run/pods/containerd.sock
        '';
      };
    };
    check =
      config:
      kubeconfig config == "/srv/kubelet.conf"
      && (found config).nodeName == "edge-7"
      && (found config).criSocket == "unix:///run/pods/containerd.sock";
  };

  "a unit that shows no kubeconfig" = {
    module = beside {
      virtualisation.containerd.enable = true;
      systemd.services.kubelet.serviceConfig.ExecStart = "/bin/kubelet --kubeconfig=$FILE";
    };
    refused = "cannot tell where kubelet's kubeconfig is";
  };

  "NixOS's flannel starts again with kubelet" = {
    module = beside {
      services.kubernetes = {
        roles = [ "node" ];
        masterAddress = "192.0.2.10";
      };
      systemd.services.containerd.after = [ "flannel.service" ];
    };
    check = config: config.systemd.services.flannel.partOf == [ "kubelet.service" ];
  };

  "a unit may take its flags from our options" = {
    module = beside (
      { config, ... }:
      {
        virtualisation.containerd.enable = true;
        services.slipway.scuttle.kubeconfigPath = "/srv/kubelet.conf";
        systemd.services.kubelet.script = "kubelet --kubeconfig=${kubeconfig config}";
      }
    );
    check = config: kubeconfig config == "/srv/kubelet.conf" && (found config).nodeName == "nixos";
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
