# The options as the program's flags, by name. A list is a flag that is repeated.
{ config, lib }:
let
  slipway = config.services.slipway;
  cfg = slipway.scuttle;

  given = lib.filterAttrs (_: value: value != null && value != [ ]);

  seconds = lib.mapNullable (count: "${toString count}s");

  # NixOS gives a control plane's Node no label, so only the configuration can tell.
  isControlPlane =
    config.services.kubernetes.apiserver.enable
    || config.services.etcd.enable
    || (config.services.k3s.enable && config.services.k3s.role == "server")
    || (config.services.rke2.enable && config.services.rke2.role == "server");

  inherit (slipway.reboot) postpone;
  postpones = postpone.pods != [ ] || postpone.annotated;

  metricsHost =
    let
      inherit (cfg.metrics) address;
    in
    if lib.hasInfix ":" address then "[${address}]" else address;
in
rec {
  # Both units have these.
  node = given {
    node = cfg.nodeName;
    kubeconfig = cfg.kubeconfigPath;
    cri-socket = cfg.criSocket;
    cri-unit = cfg.criService;
    keep-sandboxes = if cfg.clearPodsOnDelete then null else true;
    log-level = cfg.logLevel;
  };

  # A departure follows these whichever process carries it out.
  departure = given {
    control-plane = if isControlPlane then true else null;
    evict-last = cfg.evictLast;
    never-evict = cfg.neverEvict;
    stop-in-place = if lib.isList cfg.stopInPlace then cfg.stopInPlace else null;
    stop-all-in-place = if cfg.stopInPlace == true then true else null;
    drain-delay = seconds (if cfg.drainDelay == 0 then null else cfg.drainDelay);
    stuck-after = seconds cfg.stuckAfter;
    hook = lib.mapAttrsToList (name: hook: given hook // { inherit name; }) cfg.hooks;
    uncordon-check = cfg.uncordonChecks;
    lock-group = if slipway.reboot.enable then slipway.reboot.group else null;
    lock-slots = if slipway.reboot.enable then toString slipway.reboot.slots else null;
    channel-id = cfg.slack.channelId;
    token-file = cfg.slack.tokenFile;
    webhook-file = cfg.slack.webhookFile;
  };

  daemon = given {
    kubelet-unit = cfg.kubeletService;
    drain-timeout = seconds cfg.drainTimeout;
    power-off-limit = seconds cfg.powerOffLimit;
    inherit (cfg) uncordon drain delete;
    platform = if cfg.platform == "none" then null else cfg.platform;
    rebalance = if cfg.rebalance then true else null;
    metadata-url = cfg.metadataUrl;
    metrics-address =
      if cfg.metrics.enable then "${metricsHost}:${toString cfg.metrics.port}" else null;
  };

  # The defaults of commands that an operator types on the node.
  typed =
    departure
    // removeAttrs node [
      "cri-unit"
      "log-level"
    ]
    // given {
      inherit (daemon) kubelet-unit drain-timeout delete;
      power-off-limit = daemon.power-off-limit or null;
      platform = daemon.platform or null;
      metadata-url = daemon.metadata-url or null;
      health-command = slipway.reboot.healthCommands;
      postpone-for = postpone.pods;
      postpone-for-annotated = if postpone.annotated then true else null;
      postpone-limit = if postpones then "${toString postpone.days}d" else null;
    };
}
