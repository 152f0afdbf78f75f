# Configurations in which a departure cannot work.
{
  config,
  lib,
  options,
  ...
}:
let
  slipway = config.services.slipway;
  cfg = slipway.scuttle;

  hasGracefulShutdown =
    settings:
    builtins.match "0[a-z]*" (toString (settings.shutdownGracePeriod or "0s")) == null
    || (settings.shutdownGracePeriodByPodPriority or [ ]) != [ ];

  rancher = import ../lib/rancher.nix { inherit config lib; };
  inherit (config.services.kubernetes) kubelet;

  # The option in which another kubelet has its graceful shutdown turned on, or null.
  otherShutdown =
    if kubelet.enable && hasGracefulShutdown kubelet.extraConfig then
      "services.kubernetes.kubelet.extraConfig"
    else if rancher != null && hasGracefulShutdown rancher.cfg.extraKubeletConfig then
      "services.${rancher.name}.extraKubeletConfig"
    else if rancher != null && rancher.cfg.gracefulNodeShutdown.enable then
      "services.${rancher.name}.gracefulNodeShutdown"
    else
      null;

  inhibitLimit = toString config.services.logind.settings.Login.InhibitDelayMaxSec;
  inhibitSeconds = builtins.match "([0-9]+)s?" inhibitLimit;

  # Our own settings for a unit do not make it exist. A package's units cannot be seen without a
  # build.
  exists =
    name:
    lib.any (
      definition:
      !lib.hasPrefix (toString ../.) (toString definition.file)
      && definition.value ? ${lib.removeSuffix ".service" name}
    ) options.systemd.services.definitionsWithLocations
    || lib.hasInfix "\nExecStart=" (toString (config.systemd.units.${name}.text or ""));

  mustExist = option: {
    assertion = cfg.${option} == null || exists cfg.${option};
    message = ''
      services.slipway.scuttle.${option} is "${toString cfg.${option}}", but this machine has no
      such unit, so nothing would be ordered against it. Name the right unit, or set
      services.slipway.enable.
    '';
  };
in
{
  config = lib.mkIf cfg.enable {
    assertions = [
      {
        assertion = cfg.kubeconfigPath != null;
        message = ''
          scuttle cannot tell where kubelet's kubeconfig is. Set
          services.slipway.scuttle.kubeconfigPath.
        '';
      }
      {
        assertion = cfg.drainTimeout <= 1500;
        message = ''
          services.slipway.scuttle.drainTimeout is ${toString cfg.drainTimeout}, but systemd forces
          a poweroff after 30 minutes, and containers need time after the drain. Use at most 1500.
        '';
      }
      {
        assertion =
          inhibitSeconds == null || lib.toIntBase10 (lib.head inhibitSeconds) > cfg.drainTimeout;
        message = ''
          logind's InhibitDelayMaxSec is ${inhibitLimit}, so a shutdown would go ahead in mid-drain.
          Remove services.logind.settings.Login.InhibitDelayMaxSec, or lower
          services.slipway.scuttle.drainTimeout.
        '';
      }
      {
        assertion = slipway.kubelet.enable -> !hasGracefulShutdown slipway.kubelet.settings;
        message = ''
          kubelet's own graceful shutdown ignores disruption budgets and would race the drain.
          Remove shutdownGracePeriod and shutdownGracePeriodByPodPriority from
          services.slipway.kubelet.settings.
        '';
      }
      {
        assertion = slipway.kubelet.enable -> cfg.nodeName == slipway.kubelet.nodeName;
        message = ''
          scuttle would drain the Node "${cfg.nodeName}", but kubelet registers another. Set only
          services.slipway.kubelet.nodeName.
        '';
      }
      {
        assertion = (cfg.slack.channelId == null) == (cfg.slack.tokenFile == null);
        message = ''
          services.slipway.scuttle.slack.channelId and tokenFile work only together. Set both, or
          use webhookFile.
        '';
      }
      {
        assertion = cfg.slack.tokenFile == null || cfg.slack.webhookFile == null;
        message = ''
          services.slipway.scuttle.slack has both a tokenFile and a webhookFile. Keep one.
        '';
      }
      {
        assertion = cfg.rebalance -> cfg.platform == "aws";
        message = ''
          Only AWS gives rebalance advice. Set services.slipway.scuttle.platform = "aws", or remove
          services.slipway.scuttle.rebalance.
        '';
      }
      {
        assertion = cfg.approveNotices -> cfg.platform == "azure";
        message = ''
          Only Azure's events can be approved. Set services.slipway.scuttle.platform = "azure", or
          remove services.slipway.scuttle.approveNotices.
        '';
      }
      (mustExist "kubeletService")
      (mustExist "criService")
    ];

    warnings = lib.optional (otherShutdown != null) ''
      kubelet's own graceful shutdown is on. It ignores disruption budgets and will race Slipway's
      drain. Turn it off in ${otherShutdown}.
    '';
  };
}
