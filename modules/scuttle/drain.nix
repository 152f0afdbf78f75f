# Which pods a drain evicts, in which order, and how long it waits for them.
{ config, lib, ... }:
let
  cfg = config.services.slipway.scuttle;
  selectors = lib.types.listOf lib.types.nonEmptyStr;
  stopsInPlace = cfg.stopInPlace != false && cfg.stopInPlace != [ ];
in
{
  options.services.slipway.scuttle = {
    evictLast = lib.mkOption {
      type = selectors;
      default = [ ];
      example = [ "openebs:app=io-engine" ];
      description = ''
        Storage pods, beside Longhorn's and Rook's, which are known. They are evicted only once all
        others are gone and their volumes detached. Each is written as `LABELS`, `NAMESPACE:LABELS`
        or `NAMESPACE:`, with the labels as kubectl's `--selector` takes them.
      '';
    };

    neverEvict = lib.mkOption {
      type = selectors;
      default = [ ];
      example = [ "monitoring:app=node-agent" ];
      description = ''
        Pods that stay, as a DaemonSet's do, until the end of the shutdown. They are written as in
        `evictLast`.
      '';
    };

    stopInPlace = lib.mkOption {
      type = lib.types.either lib.types.bool selectors;
      default = false;
      example = true;
      description = ''
        Pods that a reboot or a shutdown stops with their grace period, whatever their budgets say,
        to start again at the boot: all of them, as on a single node, or those of a list written as
        in `evictLast`. `slipway drain` and `slipway leave` still evict them.
      '';
    };

    drainDelay = lib.mkOption {
      type = lib.types.ints.unsigned;
      default = 0;
      example = 30;
      description = ''
        Seconds between taking the node out of load balancers and the first eviction. A shutdown or
        a notice spends at most a quarter of its time on this.
      '';
    };

    stuckAfter = lib.mkOption {
      type = lib.types.nullOr (lib.types.ints.between 1 86400);
      default = null;
      example = 600;
      description = ''
        Seconds after its grace period at which a pod that is still terminating is no longer waited
        for. Null is two minutes.
      '';
    };

    powerOffLimit = lib.mkOption {
      type = lib.types.nullOr (lib.types.ints.between 20 1800);
      default = null;
      example = 180;
      description = ''
        Seconds after its power button at which the hypervisor cuts the power. A power-off then fits
        in that time. Null is 120 with `platform = "gcp"`, and else no limit.
      '';
    };
  };

  config = lib.mkIf cfg.enable {
    assertions = [
      {
        assertion = cfg.drainDelay < cfg.drainTimeout;
        message = ''
          services.slipway.scuttle.drainDelay is ${toString cfg.drainDelay}, which leaves nothing of
          the drainTimeout of ${toString cfg.drainTimeout}. Shorten the one, or raise the other.
        '';
      }
    ];

    warnings = lib.optional (stopsInPlace && cfg.delete == true) ''
      A Node with pods that stop in place is kept, since deleting it would lose them. Remove
      services.slipway.scuttle.delete, or stopInPlace.
    '';
  };
}
