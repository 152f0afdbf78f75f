# The options as the program's flags, by name. A list is a flag that is repeated.
{ config, lib }:
let
  slipway = config.services.slipway;
  cfg = slipway.scuttle;
  rancher = import ../lib/rancher.nix { inherit config lib; };

  given = lib.filterAttrs (_: value: value != null && value != [ ]);

  switch = on: if on then true else null;

  seconds = lib.mapNullable (count: "${toString count}s");

  # NixOS gives a control plane's Node no label, so only the configuration can tell.
  isControlPlane =
    config.services.kubernetes.apiserver.enable
    || config.services.etcd.enable
    || (rancher != null && rancher.cfg.role == "server");

  inherit (slipway.reboot) gates postpone;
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
    bundled = switch cfg.bundled;
    keep-sandboxes = switch (!cfg.clearPodsOnDelete);
    log-level = cfg.logLevel;
  };

  # A departure follows these whichever process carries it out.
  departure = given {
    control-plane = switch isControlPlane;
    evict-last = cfg.evictLast;
    never-evict = cfg.neverEvict;
    stop-in-place = if lib.isList cfg.stopInPlace then cfg.stopInPlace else null;
    stop-all-in-place = switch (cfg.stopInPlace == true);
    drain-delay = seconds (if cfg.drainDelay == 0 then null else cfg.drainDelay);
    stuck-after = seconds cfg.stuckAfter;
    hook = lib.mapAttrsToList (name: hook: given hook // { inherit name; }) cfg.hooks;
    uncordon-check = cfg.uncordonChecks;
    lock-group = if slipway.reboot.enable then slipway.reboot.group else null;
    lock-slots = if slipway.reboot.enable then toString slipway.reboot.slots else null;
    channel-id = cfg.slack.channelId;
    token-file = cfg.slack.tokenFile;
    webhook-file = cfg.slack.webhookFile;
    notify-url-file = cfg.notifyUrlFile;
  };

  # A reboot follows these, whether it is a command's or the daemon's.
  reboot = given {
    postpone-for = postpone.pods;
    postpone-for-annotated = switch postpone.annotated;
    postpone-limit = if postpones then "${toString postpone.days}d" else null;
    count-not-ready = switch gates.countNotReady;
    gate-command = gates.commands;
    prometheus-url = gates.prometheus.url;
    ignore-alerts = gates.prometheus.ignoreAlerts;
    only-alerts = gates.prometheus.onlyAlerts;
    firing-alerts-only = switch gates.prometheus.firingOnly;
    etcd-endpoint = gates.etcd.endpoint;
    etcd-ca-file = gates.etcd.caFile;
    etcd-cert-file = gates.etcd.certFile;
    etcd-key-file = gates.etcd.keyFile;
  };

  daemon = given {
    kubelet-unit = cfg.kubeletService;
    accept-request = slipway.reboot.acceptRequests;
    drain-timeout = seconds cfg.drainTimeout;
    power-off-limit = seconds cfg.powerOffLimit;
    inherit (cfg) uncordon drain delete;
    platform = if cfg.platform == "none" then null else cfg.platform;
    rebalance = switch cfg.rebalance;
    approve-notices = switch cfg.approveNotices;
    metadata-url = cfg.metadataUrl;
    metrics-address =
      if cfg.metrics.enable then "${metricsHost}:${toString cfg.metrics.port}" else null;
  };

  # The defaults of commands that an operator types on the node.
  typed =
    departure
    // reboot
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
    };
}
