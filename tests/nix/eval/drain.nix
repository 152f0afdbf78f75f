{ lib, worker, ... }:
let
  scuttle = settings: {
    imports = [ worker ];
    services.slipway.scuttle = settings;
  };
  flags = config: builtins.fromJSON config.environment.etc."slipway/flags.json".text;
  daemonHas =
    config: flag:
    lib.hasInfix ''"${flag}"'' config.systemd.services.scuttle.serviceConfig.ExecStart;
in
{
  "the drain's settings reach the daemon and the commands" = {
    module = scuttle {
      stopInPlace = [ "db:" ];
      drainDelay = 20;
      stuckAfter = 300;
      powerOffLimit = 180;
    };
    check =
      config:
      lib.all (daemonHas config) [
        "--stop-in-place=db:"
        "--drain-delay=20s"
        "--stuck-after=300s"
        "--power-off-limit=180s"
      ]
      && (flags config).stop-in-place == [ "db:" ]
      && (flags config).drain-delay == "20s"
      && (flags config).stuck-after == "300s";
  };

  "all pods can stop in place" = {
    module = scuttle { stopInPlace = true; };
    check = config: daemonHas config "--stop-all-in-place=true" && (flags config).stop-all-in-place;
  };

  "pods that stop in place keep their Node" = {
    module = scuttle {
      stopInPlace = true;
      delete = true;
    };
    warned = "deleting it would lose them";
  };

  "a delay must leave time for the drain" = {
    module = scuttle { drainDelay = 600; };
    refused = "leaves nothing of";
  };

  "the work that postpones a reboot reaches the commands" = {
    module = {
      imports = [ worker ];
      services.slipway.reboot.postpone = {
        pods = [ "app=backup" ];
        annotated = true;
        days = 3;
      };
    };
    check =
      config:
      (flags config).postpone-for == [ "app=backup" ]
      && (flags config).postpone-for-annotated
      && (flags config).postpone-limit == "3d";
  };
}
