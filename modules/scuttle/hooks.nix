# The operator's own commands in a departure and in the return.
{ config, lib, ... }:
let
  cfg = config.services.slipway.scuttle;

  points = [
    "beforeCordon"
    "afterDrain"
  ];

  hook.options = {
    when = lib.mkOption {
      type = lib.types.enum points;
      default = "beforeCordon";
      description = ''
        Whether it runs before the node is cordoned, or once its pods are gone. The undo comes after
        the uncordon for the first, and before the uncordon checks for the second.
      '';
    };

    run = lib.mkOption {
      type = lib.types.nonEmptyStr;
      example = "ceph osd set-group noout $SLIPWAY_NODE";
      description = ''
        The shell command. Its environment has `SLIPWAY_NODE`, `SLIPWAY_TRIGGER` and
        `SLIPWAY_RETURNS`.
      '';
    };

    undo = lib.mkOption {
      type = lib.types.nullOr lib.types.nonEmptyStr;
      default = null;
      example = "ceph osd unset-group noout $SLIPWAY_NODE";
      description = ''
        The shell command that undoes it, once the node is back or the departure is called off. It
        is repeated until it passes.
      '';
    };

    timeout = lib.mkOption {
      type = lib.types.ints.positive;
      default = 60;
      description = ''
        Seconds after which either command is killed. A shutdown gives all the hooks of one point a
        quarter of `drainTimeout`.
      '';
    };
  };

  checkName = name: {
    assertion = builtins.match "[A-Za-z0-9][A-Za-z0-9_.-]{0,62}" name != null;
    message = ''
      services.slipway.scuttle.hooks has a hook named ${builtins.toJSON name}. Use at most 63
      letters, digits, dots, dashes and underscores, and begin with a letter or a digit.
    '';
  };

  warnOfTime =
    point:
    let
      hooks = lib.filter (hook: hook.when == point) (lib.attrValues cfg.hooks);
      seconds = lib.foldl' (sum: hook: sum + hook.timeout) 0 hooks;
    in
    lib.optional (4 * seconds > cfg.drainTimeout) ''
      The ${point} hooks of services.slipway.scuttle.hooks may take ${toString seconds} s, but a
      shutdown gives them ${toString (cfg.drainTimeout / 4)} s, a quarter of drainTimeout. Lower
      their timeouts, or raise services.slipway.scuttle.drainTimeout.
    '';

  warnOfNoCordon =
    setting: value: reason: remedy:
    lib.optional (cfg.uncordonChecks != [ ] && cfg.${setting} == value) ''
      services.slipway.scuttle.uncordonChecks decide nothing about a shutdown's cordon with
      ${setting} = ${lib.boolToString value}, since ${reason}.
      Set services.slipway.scuttle.${setting} = ${remedy}, or remove the checks.
    '';
in
{
  options.services.slipway.scuttle = {
    hooks = lib.mkOption {
      type = lib.types.attrsOf (lib.types.submodule hook);
      default = { };
      description = ''
        Commands that run once in each departure, as root and in the order of their names, and are
        undone in reverse. A failure stops a departure by choice, and never a shutdown. With any,
        `scuttle` and `slipway-reboot` have no sandbox, and the system's packages on their PATH.
      '';
    };

    uncordonChecks = lib.mkOption {
      type = lib.types.listOf lib.types.nonEmptyStr;
      default = [ ];
      example = [ "zpool status -x | grep -q healthy" ];
      description = ''
        Shell commands that must pass after a boot, each within a minute, before the cordon is
        lifted. A check that needs pods on the node belongs in `reboot.healthCommands`. With any,
        `scuttle`, `slipway-reboot` and `slipway-return` have no sandbox, and the system's packages
        on their PATH.
      '';
    };
  };

  config = lib.mkIf cfg.enable {
    assertions = map checkName (lib.attrNames cfg.hooks);

    warnings =
      lib.concatMap warnOfTime points
      ++ warnOfNoCordon "delete" true "a new Node registers without one" ''"terminating"''
      ++ warnOfNoCordon "drain" false "the node is not cordoned" "true"
      ++ warnOfNoCordon "uncordon" false "only an operator lifts it" "true";
  };
}
