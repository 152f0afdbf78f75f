{ config, lib, ... }:
let
  slipway = config.services.slipway;
  slipwayTypes = import ../lib/types.nix { inherit lib; };
in
{
  options.services.slipway.scuttle = {
    enable = lib.mkOption {
      type = lib.types.bool;
      default = slipway.enable;
      defaultText = lib.literalExpression "config.services.slipway.enable";
      description = ''
        Whether to drain the node at shutdown, and clear what a deleted Node leaves behind.
      '';
    };

    package = lib.mkOption {
      type = lib.types.package;
      default = slipway.package;
      defaultText = lib.literalExpression "config.services.slipway.package";
      description = "The package with the `slipway` program that both units run.";
    };

    nodeName = lib.mkOption {
      type = slipwayTypes.nodeName;
      default = slipway.kubelet.nodeName;
      defaultText = lib.literalExpression "config.services.slipway.kubelet.nodeName";
      description = "The name of this machine's Node. A name in kubelet's certificate wins.";
    };

    kubeconfigPath = lib.mkOption {
      type = lib.types.nullOr lib.types.path;
      default = if slipway.kubelet.enable then slipway.kubelet.kubeconfigPath else null;
      defaultText = lib.literalMD "that of the kubelet in this configuration";
      description = "kubelet's kubeconfig. It need not exist yet when the units start.";
    };

    uncordon = lib.mkOption {
      type = lib.types.bool;
      default = true;
      description = "Whether to lift the cordon of the last shutdown once the node is Ready again.";
    };

    drain = lib.mkOption {
      type = lib.types.bool;
      default = true;
      description = "Whether to cordon the node and evict its pods when it leaves.";
    };

    delete = lib.mkOption {
      type = lib.types.enum [
        true
        false
        "terminating"
      ];
      default = "terminating";
      description = ''
        When to delete the Node: at every shutdown, never, or only when the cloud provider ends the
        machine. Deleting loses labels and taints that were set by hand, and needs
        `manifests/delete-node.yaml` applied to the cluster.
      '';
    };

    drainTimeout = lib.mkOption {
      type = lib.types.ints.positive;
      default = 600;
      description = ''
        Seconds that a departure may take, at most 1500. The units' timeouts and logind's
        `InhibitDelayMaxSec` follow from it.
      '';
    };

    clearPodsOnDelete = lib.mkOption {
      type = lib.types.bool;
      default = true;
      description = ''
        Whether to remove the pod sandboxes of a Node that was deleted or replaced. Either way,
        containers are stopped with their grace period at the end of a shutdown.
      '';
    };

    kubeletService = lib.mkOption {
      type = slipwayTypes.unit;
      default = "kubelet.service";
      example = "docker-kubelet.service";
      description = "The unit that runs kubelet.";
    };

    criService = lib.mkOption {
      type = lib.types.nullOr slipwayTypes.unit;
      default = "containerd.service";
      description = ''
        The unit that runs the container runtime: `kubeletService` itself where the runtime is its
        child, as with k3s, or null if there is none to order against.
      '';
    };

    bundled = lib.mkOption {
      type = lib.types.bool;
      default = slipway.scuttle.criService == slipway.scuttle.kubeletService;
      defaultText = lib.literalMD "true for k3s and RKE2, or if `criService` is `kubeletService`";
      description = ''
        Whether `kubeletService` also carries the runtime, or the way to the API server. The
        clean-up then runs before that unit stops, and suspends its kubelet meanwhile.
      '';
    };

    criSocket = lib.mkOption {
      type = lib.types.strMatching "(unix://)?/.+";
      default = "/run/containerd/containerd.sock";
      description = "The container runtime's CRI socket.";
    };

    apiUnits = lib.mkOption {
      type = lib.types.listOf slipwayTypes.unit;
      default =
        lib.optional config.services.kubernetes.apiserver.enable "kube-apiserver.service"
        ++ lib.optional config.services.etcd.enable "etcd.service";
      defaultText = lib.literalMD "the units of kube-apiserver and etcd, where enabled";
      description = ''
        Local units that serve the API. They stop after both of scuttle's units. A list replaces
        the default. Units that carry the network, tunnels included, stop after them whatever this
        lists: see `networkUnits`.
      '';
    };

    platform = lib.mkOption {
      type = lib.types.enum [
        "none"
        "aws"
        "azure"
        "gcp"
      ];
      default = "none";
      description = ''
        The cloud whose notices start a departure. With `none`, no metadata service is asked.
      '';
    };

    rebalance = lib.mkOption {
      type = lib.types.bool;
      default = false;
      description = "Whether to drain on AWS's advice that a spot instance is at risk, too.";
    };

    approveNotices = lib.mkOption {
      type = lib.types.bool;
      default = false;
      description = ''
        Whether to let Azure begin an event as soon as the node is drained, if it concerns no other
        machine. Otherwise a restart from the portal waits for its whole notice, 15 minutes.
      '';
    };

    metadataUrl = lib.mkOption {
      type = lib.types.nullOr (lib.types.strMatching "https?://.+");
      default = null;
      example = "http://[fd00:ec2::254]";
      description = "The metadata service's base address, if it is not the platform's usual one.";
    };

    slack = {
      channelId = lib.mkOption {
        type = lib.types.nullOr lib.types.nonEmptyStr;
        default = null;
        description = "The channel in which each departure gets a thread. It needs `tokenFile`.";
      };
      tokenFile = lib.mkOption {
        type = lib.types.nullOr slipwayTypes.secretFile;
        default = null;
        description = "A file with the token of a bot that may post in `channelId`.";
      };
      webhookFile = lib.mkOption {
        type = lib.types.nullOr slipwayTypes.secretFile;
        default = null;
        description = "A file with the URL of an incoming webhook, to use instead of a bot.";
      };
    };

    notifyUrlFile = lib.mkOption {
      type = lib.types.nullOr slipwayTypes.secretFile;
      default = null;
      description = "A file with a URL, to which each Event is posted as JSON.";
    };

    metrics = {
      enable = lib.mkEnableOption "Prometheus metrics at `/metrics`";
      address = lib.mkOption {
        type = lib.types.nonEmptyStr;
        default = "127.0.0.1";
        example = "0.0.0.0";
        description = "The IP address to listen on. The firewall is not opened.";
      };
      port = lib.mkOption {
        type = lib.types.ints.between 1 65535;
        default = 9753;
        description = "The port to listen on.";
      };
    };

    logLevel = lib.mkOption {
      type = lib.types.enum [
        "debug"
        "info"
        "warn"
        "error"
      ];
      default = "info";
      description = "The least severe messages to log.";
    };

    extraArgs = lib.mkOption {
      type = lib.types.listOf lib.types.str;
      default = [ ];
      description = "Further arguments for `slipway scuttle`, each passed as it is written.";
    };
  };
}
