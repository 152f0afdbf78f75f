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
in
{
  imports = [
    ./checks.nix
    ./options.nix
  ];

  config = lib.mkIf cfg.enable {
    systemd.services.slipway-return = {
      description = "Return of the node's slot in the fleet lock";
      wantedBy = [ "multi-user.target" ];
      after = [ "scuttle.service" ];
      path = [ "/run/current-system/sw" ];
      startLimitIntervalSec = 0;
      # Only the operator knows what a health command needs.
      serviceConfig = lib.optionalAttrs (cfg.healthCommands == [ ]) confinement.online // {
        # No boot or deploy waits for the node's health.
        Type = "exec";
        ExecStart = command (
          [
            "lock"
            "return"
          ]
          ++ map (line: "--health-command=${line}") cfg.healthCommands
        );
        RemainAfterExit = true;
        Restart = "on-failure";
        RestartSec = 10;
      };
    };

    systemd.services.slipway-reboot = {
      description = "Reboot in turn, if one is needed";
      after = [ "scuttle.service" ];
      # A deploy must neither start a drain nor back one out.
      restartIfChanged = false;
      serviceConfig = confinement.online // {
        Type = "exec";
        StateDirectory = "slipway";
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
