{
  config,
  lib,
  pkgs,
  utils,
  ...
}:
let
  slipway = config.services.slipway;
  cfg = slipway.kubelet;
  slipwayTypes = import ../lib/types.nix { inherit lib; };

  taint = lib.types.submodule {
    options = {
      key = lib.mkOption {
        type = lib.types.nonEmptyStr;
        description = "The taint's key.";
      };
      value = lib.mkOption {
        type = lib.types.str;
        default = "";
        description = "The taint's value.";
      };
      effect = lib.mkOption {
        type = lib.types.enum [
          "NoSchedule"
          "PreferNoSchedule"
          "NoExecute"
        ];
        default = "NoSchedule";
        description = "What happens to pods that do not tolerate it.";
      };
    };
  };

  labels = lib.concatStringsSep "," (lib.mapAttrsToList (key: value: "${key}=${value}") cfg.labels);
in
{
  options.services.slipway.kubelet = {
    enable = lib.mkOption {
      type = lib.types.bool;
      default = slipway.enable;
      defaultText = lib.literalExpression "config.services.slipway.enable";
      description = "Whether to run kubelet.";
    };

    package = lib.mkPackageOption pkgs "kubernetes" { };

    nodeName = lib.mkOption {
      type = slipwayTypes.nodeName;
      default = lib.toLower config.networking.hostName;
      defaultText = lib.literalExpression "lib.toLower config.networking.hostName";
      description = "The name of this machine's Node. Set it when the host name comes from DHCP.";
    };

    labels = lib.mkOption {
      type = lib.types.attrsOf lib.types.str;
      default = { };
      example."topology.kubernetes.io/zone" = "rack-1";
      description = "Labels that kubelet gives the Node when it creates it.";
    };

    taints = lib.mkOption {
      type = lib.types.listOf taint;
      default = [ ];
      description = "Taints that kubelet gives the Node when it creates it.";
    };

    settings = lib.mkOption {
      type = lib.types.submodule { freeformType = (pkgs.formats.json { }).type; };
      default = { };
      example = {
        clusterDNS = [ "10.96.0.10" ];
        maxPods = 200;
      };
      description = "The KubeletConfiguration, in Kubernetes' own spelling.";
    };

    extraArgs = lib.mkOption {
      type = lib.types.listOf lib.types.str;
      default = [ ];
      example = [ "--node-ip=192.0.2.11" ];
      description = "Further arguments for kubelet, each passed as it is written.";
    };
  };

  config = lib.mkIf cfg.enable {
    services.slipway.containerd.enable = lib.mkDefault true;

    services.slipway.kubelet.settings = {
      apiVersion = "kubelet.config.k8s.io/v1beta1";
      kind = "KubeletConfiguration";
      cgroupDriver = lib.mkDefault "systemd";
      clusterDomain = lib.mkDefault "cluster.local";
      containerRuntimeEndpoint = lib.mkDefault "unix:///run/containerd/containerd.sock";
      registerWithTaints = lib.mkIf (cfg.taints != [ ]) cfg.taints;
      # Pods cannot reach resolved's stub on the host's loopback.
      resolvConf = lib.mkIf config.services.resolved.enable (
        lib.mkDefault "/run/systemd/resolve/resolv.conf"
      );
      # kubelet's own graceful shutdown ignores disruption budgets, and would race the drain.
      shutdownGracePeriod = lib.mkDefault "0s";
    };

    environment.etc."slipway/kubelet.json".text = builtins.toJSON cfg.settings;

    systemd.services.kubelet = {
      description = "Kubernetes node agent";
      wantedBy = [ "multi-user.target" ];
      # Not Requires=, which would stop kubelet whenever a deploy restarts containerd.
      wants = [
        "containerd.service"
        "network-online.target"
      ];
      after = [
        "containerd.service"
        "network-online.target"
        "nss-lookup.target"
      ];
      path = [
        pkgs.e2fsprogs
        pkgs.iproute2
        pkgs.iptables
        pkgs.kmod
        pkgs.util-linux
      ]
      # kubelet formats, checks and mounts volumes with these, and measures a dataset with `zfs`.
      ++ config.system.fsPackages;
      restartTriggers = [ config.environment.etc."slipway/kubelet.json".text ];
      stopIfChanged = false;
      startLimitIntervalSec = 0;
      serviceConfig = {
        Type = "exec";
        ExecStart = utils.escapeSystemdExecArgs (
          [
            "${cfg.package}/bin/kubelet"
            "--config=/etc/slipway/kubelet.json"
            "--hostname-override=${cfg.nodeName}"
          ]
          ++ lib.optional (cfg.labels != { }) "--node-labels=${labels}"
          ++ cfg.extraArgs
        );
        Restart = "always";
        RestartSec = 2;
        StateDirectory = "kubelet";
      };
    };
  };
}
