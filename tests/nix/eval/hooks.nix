{ lib, worker, ... }:
let
  scuttle = settings: {
    imports = [ worker ];
    services.slipway.scuttle = settings;
  };
  checked = settings: scuttle (settings // { uncordonChecks = [ "true" ]; });
  service = name: config: config.systemd.services.${name}.serviceConfig;
  flags = config: builtins.fromJSON config.environment.etc."slipway/flags.json".text;
  named = name: {
    module = scuttle { hooks.${name}.run = "true"; };
    refused = "Use at most 63 letters";
  };
  taking = when: timeout: {
    inherit when timeout;
    run = "true";
  };
in
{
  "hooks reach the daemon and the commands, in the order of their names" = {
    module = scuttle {
      hooks.b.run = "second";
      hooks.a = {
        when = "afterDrain";
        run = "first";
        undo = "last";
        timeout = 5;
      };
    };
    check =
      config:
      (flags config).hook == [
        {
          name = "a";
          when = "afterDrain";
          run = "first";
          undo = "last";
          timeout = 5;
        }
        {
          name = "b";
          when = "beforeCordon";
          run = "second";
          timeout = 60;
        }
      ]
      && lib.hasInfix (lib.concatMapStringsSep " " (
        hook: builtins.toJSON "--hook=${builtins.toJSON hook}"
      ) (flags config).hook) (service "scuttle" config).ExecStart;
  };

  "checks reach the daemon, the slot's return and the commands" = {
    module = {
      imports = [ (scuttle { uncordonChecks = [ "test $A = 1%" ]; }) ];
      services.slipway.reboot = {
        enable = true;
        healthCommands = [ "test $B = 2%" ];
      };
    };
    check =
      config:
      (flags config).uncordon-check == [ "test $A = 1%" ]
      && (flags config).health-command == [ "test $B = 2%" ]
      &&
        lib.all
          (name: lib.hasInfix ''"--uncordon-check=test $$A = 1%%"'' (service name config).ExecStart)
          [
            "scuttle"
            "slipway-return"
          ];
  };

  "a reboot that is stopped has time for every undo" = {
    module = {
      imports = [ worker ];
      services.slipway.reboot.enable = true;
      services.slipway.scuttle.hooks = {
        a = taking "beforeCordon" 100 // {
          undo = "true";
        };
        b = taking "afterDrain" 20 // {
          undo = "true";
        };
        c = taking "afterDrain" 7;
      };
    };
    check = config: (service "slipway-reboot" config).TimeoutStopSec == 90 + 120;
  };

  "a name with a space" = named "no out";
  "a name that begins with a dash" = named "-a";
  "a name of 64 letters" = named (lib.strings.replicate 64 "a");

  "an unknown point" = {
    module = scuttle { hooks.a = taking "afterCordon" 1; };
    invalid = config: config.services.slipway.scuttle.hooks;
  };

  "nothing to run" = {
    module = scuttle { hooks.a.run = " "; };
    invalid = config: config.services.slipway.scuttle.hooks;
  };

  "a quarter of drainTimeout at each point" = {
    module = checked {
      hooks.${lib.strings.replicate 63 "a"} = taking "beforeCordon" 150;
      hooks."0_b.c-D" = taking "afterDrain" 150;
    };
    check = config: !lib.any (lib.hasInfix "slipway.scuttle") config.warnings;
  };

  "more than a shutdown gives them" = {
    module = scuttle {
      hooks.a = taking "afterDrain" 150;
      hooks.b = taking "afterDrain" 1;
    };
    warned = "may take 151 s, but a shutdown gives them 150 s";
  };

  "checks on a Node that is deleted" = {
    module = checked { delete = true; };
    warned = ''Set services.slipway.scuttle.delete = "terminating"'';
  };

  "checks on a node that is not drained" = {
    module = checked { drain = false; };
    warned = "Set services.slipway.scuttle.drain = true";
  };

  "checks on a node that stays cordoned" = {
    module = checked { uncordon = false; };
    warned = "Set services.slipway.scuttle.uncordon = true";
  };
}
