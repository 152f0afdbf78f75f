# Goes back to the last healthy system. These units wait for no network, since the new system may
# have none. They take the node and its checks from /etc/slipway/flags.json.
{
  config,
  lib,
  utils,
  ...
}:
let
  inherit (config.services.slipway) reboot scuttle;
  inherit (config.boot.loader) systemd-boot;
  cfg = reboot.rollback;
  confinement = import ../lib/confinement.nix { inherit lib; };

  countsBoots = systemd-boot.enable && (systemd-boot.bootCounting.enable or false);
  checkAccess = confinement.forCommands (reboot.healthCommands ++ scuttle.uncordonChecks);

  command =
    args:
    utils.escapeSystemdExecArgs (
      [
        (lib.getExe' scuttle.package "slipway")
        "rollback"
      ]
      ++ args
    );
in
{
  options.services.slipway.reboot.rollback = {
    enable = lib.mkEnableOption (
      "booting the last healthy system, once, when a new one is not healthy in time"
    );

    within = lib.mkOption {
      type = lib.types.ints.between 60 86400;
      default = 600;
      description = ''
        Seconds from the start of a new system's services in which the Node must be Ready, and
        `scuttle.uncordonChecks` and `healthCommands` must have passed.
      '';
    };
  };

  config = lib.mkIf (reboot.enable && cfg.enable) {
    systemd.services.slipway-rollback = {
      description = "Rollback of a new system that is not healthy";
      wantedBy = [ "multi-user.target" ];
      path = [ "/run/current-system/sw" ];
      startLimitIntervalSec = 0;
      # It has no sandbox, since it installs a boot loader entry.
      serviceConfig = {
        Type = "exec";
        ExecStart = command [
          "watch"
          "--within=${toString cfg.within}s"
        ];
        RemainAfterExit = true;
        Restart = "on-failure";
        RestartSec = 10;
        KillMode = "mixed";
        StateDirectory = "slipway";
      };
    };

    systemd.services.slipway-boot-check = lib.mkIf countsBoots {
      description = "Wait for the node's health, before the boot counts as good";
      requiredBy = [ "boot-complete.target" ];
      before = [ "boot-complete.target" ];
      # A deploy would wait for it.
      restartIfChanged = false;
      inherit (checkAccess) path;
      serviceConfig = checkAccess.serviceConfig // {
        Type = "oneshot";
        ExecStart = command [ "await-health" ];
        RemainAfterExit = true;
        StateDirectory = "slipway";
      };
    };
  };
}
