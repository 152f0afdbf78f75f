# The units that take a node down. systemd stops them in the reverse of their start order:
#
#   network, apiUnits → runtime → pods' scopes → scuttle-clear-pods → kubelet → scuttle
#
# Where one unit is both kubelet and the runtime, as with k3s, it has the runtime's place.
{
  config,
  lib,
  utils,
  ...
}:
let
  slipway = config.services.slipway;
  cfg = slipway.scuttle;
  confinement = import ../lib/confinement.nix { inherit lib; };

  # What encloses a deadline leaves this much time to report on it.
  margin = 30;
  departureLimit = cfg.drainTimeout + margin;
  # systemd forces a poweroff after 30 minutes, and both units may need their whole time.
  clearTimeout = lib.min cfg.drainTimeout (1800 - departureLimit - 4 * margin);
  clearAtStartTimeout = lib.min cfg.drainTimeout 30;

  network = [
    "network-online.target"
    "nss-lookup.target"
    "slipway-network.target"
  ]
  ++ cfg.apiUnits;
  runtime = lib.optional (cfg.criService != null) cfg.criService;
  bundled = cfg.criService == cfg.kubeletService;

  # NixOS gives a control plane's Node no label, so only the configuration can tell.
  isControlPlane =
    config.services.kubernetes.apiserver.enable
    || config.services.etcd.enable
    || (config.services.k3s.enable && config.services.k3s.role == "server")
    || (config.services.rke2.enable && config.services.rke2.role == "server");

  given = lib.filterAttrs (_: value: value != null && value != [ ]);

  # A departure follows these whichever process carries it out.
  departureFlags = given {
    control-plane = if isControlPlane then true else null;
    evict-last = cfg.evictLast;
    never-evict = cfg.neverEvict;
    lock-group = if slipway.reboot.enable then slipway.reboot.group else null;
    lock-slots = if slipway.reboot.enable then toString slipway.reboot.slots else null;
    channel-id = cfg.slack.channelId;
    token-file = cfg.slack.tokenFile;
    webhook-file = cfg.slack.webhookFile;
  };

  metricsHost =
    let
      inherit (cfg.metrics) address;
    in
    if lib.hasInfix ":" address then "[${address}]" else address;

  daemonFlags = given {
    kubelet-unit = cfg.kubeletService;
    drain-timeout = "${toString cfg.drainTimeout}s";
    inherit (cfg) uncordon drain delete;
    platform = if cfg.platform == "none" then null else cfg.platform;
    rebalance = if cfg.rebalance then true else null;
    metadata-url = cfg.metadataUrl;
    metrics-address =
      if cfg.metrics.enable then "${metricsHost}:${toString cfg.metrics.port}" else null;
  };

  toArgs =
    flags:
    lib.concatLists (
      lib.mapAttrsToList (
        name: values:
        map (value: "--${name}=${if lib.isBool value then lib.boolToString value else value}") (
          lib.toList values
        )
      ) flags
    );

  command =
    name: args:
    utils.escapeSystemdExecArgs (
      [
        (lib.getExe' cfg.package "slipway")
        name
        "--node=${cfg.nodeName}"
        "--kubeconfig=${lib.defaultTo "" cfg.kubeconfigPath}"
        "--cri-socket=${cfg.criSocket}"
        "--log-level=${cfg.logLevel}"
      ]
      ++ lib.optional (cfg.criService != null) "--cri-unit=${cfg.criService}"
      ++ lib.optional (!cfg.clearPodsOnDelete) "--keep-sandboxes"
      ++ args
    );

  # The dash keeps a doubtful verdict from failing a boot or a deploy. The journal has the reason.
  clearPods =
    timeout:
    "-"
    + command "clear-pods" (
      lib.optional (!bundled) "--kubelet-stopped" ++ [ "--timeout=${toString timeout}s" ]
    );
in
{
  imports = [
    ./checks.nix
    ./cycles.nix
    ./leave.nix
    ./options.nix
    ./other-kubelets.nix
  ];

  config = lib.mkIf cfg.enable {
    environment.systemPackages = [ cfg.package ];

    # The defaults of commands that an operator types on the node.
    environment.etc."slipway/flags.json".text = builtins.toJSON (
      departureFlags
      // given {
        node = cfg.nodeName;
        kubeconfig = cfg.kubeconfigPath;
        cri-socket = cfg.criSocket;
        keep-sandboxes = if cfg.clearPodsOnDelete then null else true;
        inherit (daemonFlags) kubelet-unit drain-timeout delete;
      }
    );

    systemd.services.scuttle = {
      description = "Node drain at shutdown";
      wantedBy = [ "multi-user.target" ];
      wants = [
        "network-online.target"
        "slipway-network.target"
        "systemd-logind.service"
      ];
      # The drain needs kubelet to stop the pods that it evicts.
      after = [
        cfg.kubeletService
        "scuttle-clear-pods.service"
        "systemd-logind.service"
      ]
      ++ network;
      # A restart keeps the inhibitor in systemd's descriptor store, where a stop would drop it.
      stopIfChanged = false;
      startLimitIntervalSec = 0;
      serviceConfig = confinement.online // {
        Type = "notify";
        ExecStart = command "scuttle" (
          [ "--shutdown-only" ] ++ toArgs daemonFlags ++ toArgs departureFlags ++ cfg.extraArgs
        );
        Restart = "always";
        RestartSec = 1;
        TimeoutStopSec = departureLimit;
        WatchdogSec = 60;
        FileDescriptorStoreMax = 1;
        OOMScoreAdjust = -999;
        StateDirectory = "slipway";
      };
    };

    systemd.services.scuttle-clear-pods = {
      description = "Pod sandbox clean-up around kubelet";
      wantedBy = [ cfg.kubeletService ];
      partOf = [ cfg.kubeletService ];
      before = lib.optional (!bundled) cfg.kubeletService;
      wants = [
        "network-online.target"
        "slipway-network.target"
      ];
      # It must still reach the API server and the runtime when it stops.
      after = runtime ++ network;
      # A deploy, or a rollback to a system without Slipway, is no reason to run ExecStop.
      restartIfChanged = false;
      unitConfig.X-StopOnRemoval = false;
      startLimitIntervalSec = 0;
      serviceConfig = confinement.online // {
        Type = "oneshot";
        RemainAfterExit = true;
        # A bundled kubelet is running by now, so the daemon must clear what a former Node left.
        ExecStart = lib.mkIf (!bundled) (clearPods clearAtStartTimeout);
        ExecStop = clearPods clearTimeout;
        TimeoutStartSec = clearAtStartTimeout + margin;
        TimeoutStopSec = clearTimeout + margin;
        StateDirectory = "slipway";
      };
    };

    systemd.services.containerd = lib.mkIf slipway.containerd.enable { after = cfg.apiUnits; };

    # Without this, systemd signals every container as a shutdown begins, before any ExecStop.
    systemd.units."cri-containerd-.scope" = {
      overrideStrategy = "asDropin";
      text = ''
        [Unit]
        Conflicts=shutdown.target
        Before=scuttle.service scuttle-clear-pods.service shutdown.target
        After=${toString (runtime ++ network)} remote-fs.target
      '';
    };

    services.logind.settings.Login.InhibitDelayMaxSec = lib.mkDefault departureLimit;
    # A change to logind.conf does not reload logind by itself.
    systemd.services.systemd-logind.restartTriggers = [
      (toString config.services.logind.settings.Login.InhibitDelayMaxSec)
    ];
  };
}
