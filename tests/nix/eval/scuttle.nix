{ lib, worker, ... }:
let
  system = module: {
    imports = [
      worker
      module
    ];
  };
  scuttle = settings: system { services.slipway.scuttle = settings; };
  daemon = config: config.systemd.services.scuttle;
  clear = config: config.systemd.services.scuttle-clear-pods;
  hasAll = wanted: list: lib.all (item: lib.elem item list) wanted;
in
{
  "the clean-up stops after kubelet, before the runtime and the network, and not for a deploy" = {
    module = worker;
    check =
      config:
      hasAll [
        "containerd.service"
        "network-online.target"
        "nss-lookup.target"
      ] (clear config).after
      && (clear config).before == [ "kubelet.service" ]
      && (clear config).partOf == [ "kubelet.service" ]
      && (clear config).requires == [ ]
      && !(clear config).restartIfChanged
      && !(clear config).unitConfig.X-StopOnRemoval
      && lib.hasInfix "remote-fs.target" config.systemd.units."cri-containerd-.scope".text;
  };

  "every timeout follows drainTimeout, within systemd's 30 minutes" = {
    module = scuttle { drainTimeout = 1500; };
    check =
      config:
      (daemon config).serviceConfig.TimeoutStopSec == 1530
      && config.services.logind.settings.Login.InhibitDelayMaxSec == 1530
      && config.systemd.services.systemd-logind.restartTriggers == [ "1530" ]
      && config.systemd.services.systemd-logind.reloadIfChanged
      && 1530 + (clear config).serviceConfig.TimeoutStopSec < 1800;
  };

  "a starved machine has minutes to start the clean-up, whose failure would skip its stop" = {
    module = scuttle { drainTimeout = 60; };
    check =
      config:
      lib.hasInfix "--timeout=30s" (clear config).serviceConfig.ExecStart
      && (clear config).serviceConfig.TimeoutStartSec >= 300;
  };

  "a local control plane outlasts both units" = {
    module = system { services.etcd.enable = true; };
    check =
      config:
      lib.elem "etcd.service" (daemon config).after
      && lib.elem "etcd.service" (clear config).after
      && lib.hasInfix "--control-plane" (daemon config).serviceConfig.ExecStart;
  };

  "alone, it follows another kubelet's unit" = {
    module = {
      systemd.services.docker-kubelet.serviceConfig.ExecStart = "/bin/kubelet";
      services.slipway.scuttle = {
        enable = true;
        kubeletService = "docker-kubelet";
        kubeconfigPath = "/etc/kubernetes/kubeconfig";
        criService = null;
        clearPodsOnDelete = false;
      };
    };
    check =
      config:
      (clear config).partOf == [ "docker-kubelet.service" ]
      && lib.hasInfix "--keep-sandboxes" (clear config).serviceConfig.ExecStop
      && lib.hasInfix "--delete=terminating" (daemon config).serviceConfig.ExecStart
      && !(config.systemd.units ? "kubelet.service");
  };

  "notices, Slack, metrics and selectors reach the daemon as text" = {
    module = scuttle {
      platform = "aws";
      rebalance = true;
      metrics = {
        enable = true;
        address = "::1";
      };
      slack.webhookFile = "/var/lib/secrets/100% $HOME";
      evictLast = [ "ceph:app in (a, b)" ];
    };
    check =
      config:
      lib.all (text: lib.hasInfix ''"${text}"'' (daemon config).serviceConfig.ExecStart) [
        "--platform=aws"
        "--rebalance=true"
        "--metrics-address=[::1]:9753"
        "--webhook-file=/var/lib/secrets/100%% $$HOME"
        "--evict-last=ceph:app in (a, b)"
      ]
      &&
        (builtins.fromJSON config.environment.etc."slipway/flags.json".text).evict-last == [
          "ceph:app in (a, b)"
        ];
  };

  "no metrics and no metadata service by default" = {
    module = worker;
    check =
      config:
      builtins.match ".*(metrics|platform).*" (daemon config).serviceConfig.ExecStart == null;
  };

  "a Slack channel without a token" = {
    module = scuttle { slack.channelId = "C1"; };
    refused = "work only together";
  };

  "two ways to Slack" = {
    module = scuttle {
      slack = {
        channelId = "C1";
        tokenFile = "/a";
        webhookFile = "/b";
      };
    };
    refused = "Keep one";
  };

  "rebalance advice without AWS" = {
    module = scuttle { rebalance = true; };
    refused = "Only AWS";
  };

  "no kubeconfig" = {
    module = scuttle { kubeconfigPath = null; };
    refused = "kubeconfigPath";
  };

  "a drain longer than systemd allows" = {
    module = scuttle { drainTimeout = 1501; };
    refused = "at most 1500";
  };

  "a negative timeout" = {
    module = scuttle { drainTimeout = -1; };
    invalid = config: config.services.slipway.scuttle.drainTimeout;
  };

  "logind's limit below the drain's" = {
    module = system { services.logind.settings.Login.InhibitDelayMaxSec = "30s"; };
    refused = "InhibitDelayMaxSec is 30s";
  };

  "kubelet's own graceful shutdown" = {
    module = system { services.slipway.kubelet.settings.shutdownGracePeriod = "30s"; };
    refused = "race the drain";
  };

  "another kubelet's graceful shutdown" = {
    module = {
      services.k3s = {
        enable = true;
        gracefulNodeShutdown.enable = true;
      };
      services.slipway.scuttle.enable = true;
    };
    warned = "graceful shutdown is on";
  };

  "another name than kubelet's" = {
    module = scuttle { nodeName = "other"; };
    refused = "kubelet registers another";
  };

  "a mistyped kubelet unit" = {
    module = scuttle { kubeletService = "kublet"; };
    refused = ''kubeletService is "kublet.service"'';
  };

  "a mistyped runtime unit" = {
    module = scuttle { criService = "cri-o"; };
    refused = ''criService is "cri-o.service"'';
  };

  "an API unit that needs kubelet" = {
    module = system {
      systemd.services.tunnel.after = [ "kubelet.service" ];
      services.slipway.scuttle.apiUnits = [ "tunnel" ];
    };
    refused =
      "scuttle-clear-pods.service after tunnel.service"
      + " after kubelet.service after scuttle-clear-pods.service";
  };

  "approving notices outside Azure" = {
    module = {
      imports = [ worker ];
      services.slipway.scuttle.approveNotices = true;
    };
    refused = "Only Azure's events";
  };
}
