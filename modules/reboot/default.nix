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

  day = "(Mon|Tue|Wed|Thu|Fri|Sat|Sun)";
  days = "${day}(-${day})?";
  time = "([01][0-9]|2[0-3]):[0-5][0-9]";
  window = lib.types.strMatching "(${days}(,${days})* )?${time}-(${time}|24:00)" // {
    description = "window, like \"02:00-05:00\" or \"Mon-Fri,Sun 22:00-04:00\"";
  };
in
{
  options.services.slipway.reboot = {
    enable = lib.mkEnableOption (
      "taking turns to reboot, through the lock of `manifests/reboot-lock.yaml`"
    );

    group = lib.mkOption {
      type = lib.types.strMatching "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
      default = "default";
      description = ''
        The nodes with which this one takes turns. Control planes are always a group of their own,
        with one slot.
      '';
    };

    slots = lib.mkOption {
      type = lib.types.ints.positive;
      default = 1;
      description = "How many nodes of the group may be away at once.";
    };

    healthCommands = lib.mkOption {
      type = lib.types.listOf lib.types.nonEmptyStr;
      default = [ ];
      example = [ "zpool status -x | grep -q healthy" ];
      description = ''
        Shell commands that must pass after a reboot, each within a minute, before the next node may
        go.
      '';
    };

    timer = {
      enable = lib.mkEnableOption (
        "rebooting by itself when the system has a new kernel, initrd, modules or arguments"
      );

      calendar = lib.mkOption {
        type = lib.types.nonEmptyStr;
        default = "*:0/10";
        description = ''
          When to check, as a systemd calendar event. Each node adds up to five minutes.
        '';
      };

      windows = lib.mkOption {
        type = lib.types.listOf window;
        default = [ ];
        example = [ "Sat,Sun 02:00-05:00" ];
        description = ''
          When a reboot may begin; with none, always. A window that passes midnight belongs to the
          day it starts on.
        '';
      };

      timeZone = lib.mkOption {
        type = lib.types.nullOr (lib.types.strMatching "[A-Za-z0-9_+/-]+");
        default = null;
        example = "Europe/Berlin";
        description = "The time zone of the windows, if it is not the machine's.";
      };
    };
  };

  config = lib.mkMerge [
    {
      assertions = [
        {
          assertion = cfg.enable -> scuttle.enable;
          message = ''
            services.slipway.reboot needs the daemon that uncordons the node. Set
            services.slipway.scuttle.enable.
          '';
        }
        {
          assertion = cfg.enable -> scuttle.uncordon && scuttle.drain;
          message = ''
            services.slipway.reboot drains a node, and gives its slot back only once it is
            uncordoned. Leave services.slipway.scuttle.drain and uncordon on.
          '';
        }
        {
          assertion = cfg.timer.enable -> cfg.enable;
          message = ''
            services.slipway.reboot.timer needs the fleet lock. Set services.slipway.reboot.enable.
          '';
        }
      ];
    }

    (lib.mkIf cfg.enable {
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
    })
  ];
}
