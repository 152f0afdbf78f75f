{ lib, worker, ... }:
let
  with' = slipway: {
    imports = [ worker ];
    services = { inherit slipway; };
  };
  start = name: config: config.systemd.services.${name}.serviceConfig.ExecStart;
in
{
  "the daemon, the commands and the timer share one group" = {
    module = with' {
      reboot = {
        enable = true;
        group = "gpu";
        slots = 3;
        healthCommands = [ "test $(df --output=pcent / | tail -1) != 100%" ];
        timer = {
          enable = true;
          windows = [ "Mon-Fri,Sun 22:00-04:00" ];
          timeZone = "Europe/Berlin";
        };
      };
    };
    check =
      config:
      lib.hasInfix ''"--lock-group=gpu" "--lock-slots=3"'' (start "scuttle" config)
      && (builtins.fromJSON config.environment.etc."slipway/flags.json".text).lock-group == "gpu"
      &&
        lib.hasSuffix
          ''"--if-needed" "--window=Mon-Fri,Sun 22:00-04:00" "--time-zone=Europe/Berlin"''
          (start "slipway-reboot" config)
      && lib.hasSuffix ''test $$(df --output=pcent / | tail -1) != 100%%"'' (
        start "slipway-return" config
      )
      && config.systemd.services.slipway-reboot.wantedBy == [ ]
      && config.systemd.timers ? slipway-reboot;
  };

  "nothing reboots by itself unless the timer is on" = {
    module = with' { reboot.enable = true; };
    check = config: !(config.systemd.timers ? slipway-reboot);
  };

  "a mistyped window" = {
    module = with' { reboot.timer.windows = [ "weekends 2-5" ]; };
    invalid = config: config.services.slipway.reboot.timer.windows;
  };

  "the timer without the lock" = {
    module = with' { reboot.timer.enable = true; };
    refused = "Set services.slipway.reboot.enable";
  };

  "the lock without the daemon" = {
    module = with' {
      reboot.enable = true;
      scuttle.enable = false;
    };
    refused = "Set services.slipway.scuttle.enable";
  };

  "the lock on a node that stays cordoned" = {
    module = with' {
      reboot.enable = true;
      scuttle.uncordon = false;
    };
    refused = "only once it is uncordoned";
  };
}
