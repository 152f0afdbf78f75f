# Rolling reboots. The commands here take the node, the credential and the group from
# /etc/slipway/flags.json.
{
  config,
  lib,
  utils,
  ...
}:
let
  inherit (config.services.slipway) scuttle;
  cfg = config.services.slipway.reboot;
  confinement = import ../lib/confinement.nix { inherit lib; };

  command = args: utils.escapeSystemdExecArgs ([ (lib.getExe' scuttle.package "slipway") ] ++ args);

  hooks = lib.attrValues scuttle.hooks;
  returnAccess = confinement.forCommands (cfg.healthCommands ++ scuttle.uncordonChecks);
  rebootAccess = confinement.forCommands (hooks ++ scuttle.uncordonChecks ++ cfg.gates.commands);

  # A reboot that is stopped tries to back out for 30 s, and each undo has a limit of its own.
  undoTime = lib.foldl' (sum: hook: sum + (if hook.undo == null then 0 else hook.timeout)) 0 hooks;
  # This covers the last try, which may begin as that time ends.
  margin = 60;
in
{
  imports = [
    ./checks.nix
    ./gates.nix
    ./options.nix
    ./rollback.nix
    ./versions.nix
  ];

  config = lib.mkIf cfg.enable {
    systemd.services.slipway-return = {
      description = "Return of the node's slot in the fleet lock";
      wantedBy = [ "multi-user.target" ];
      after = [ "scuttle.service" ];
      inherit (returnAccess) path;
      startLimitIntervalSec = 0;
      serviceConfig = returnAccess.serviceConfig // {
        # No boot or deploy waits for the node's health.
        Type = "exec";
        ExecStart = command (
          [
            "lock"
            "return"
          ]
          ++ map (line: "--health-command=${line}") cfg.healthCommands
          ++ map (line: "--uncordon-check=${line}") scuttle.uncordonChecks
        );
        RemainAfterExit = true;
        Restart = "on-failure";
        RestartSec = 10;
        StateDirectory = "slipway";
      };
    };

    systemd.services.slipway-reboot = {
      description = "Reboot in turn, if one is needed";
      after = [ "scuttle.service" ];
      # A deploy must neither start a drain nor back one out.
      restartIfChanged = false;
      inherit (rebootAccess) path;
      serviceConfig = rebootAccess.serviceConfig // {
        Type = "exec";
        StateDirectory = "slipway";
        TimeoutStopSec = 30 + undoTime + margin;
        ExecStart = command (
          [ "reboot" "--if-needed" ]
          ++ map (text: "--window=${text}") cfg.timer.windows
          ++ lib.optional (cfg.timer.timeZone != null) "--time-zone=${cfg.timer.timeZone}"
        );
      };
    };

    systemd.timers.slipway-reboot = lib.mkIf cfg.timer.enable {
      description = "Check for a needed reboot";
      wantedBy = [ "timers.target" ];
      timerConfig = {
        OnCalendar = cfg.timer.calendar;
        RandomizedDelaySec = 300;
      };
    };
  };
}
