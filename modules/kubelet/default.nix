{
  config,
  lib,
  pkgs,
  utils,
  ...
}:
let
  cfg = config.services.slipway.kubelet;

  labels = lib.concatStringsSep "," (lib.mapAttrsToList (key: value: "${key}=${value}") cfg.labels);
in
{
  imports = [
    ./checks.nix
    ./cni.nix
    ./credential.nix
    ./firewall.nix
    ./kernel.nix
    ./options.nix
  ];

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
