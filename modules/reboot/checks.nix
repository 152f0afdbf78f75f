# Configurations in which a node could not take its turn.
{ config, lib, ... }:
let
  inherit (config.services.slipway) scuttle;
  cfg = config.services.slipway.reboot;
  inherit (config.system) autoUpgrade;
in
{
  warnings = lib.optional (scuttle.enable && autoUpgrade.enable && autoUpgrade.allowReboot) ''
    system.autoUpgrade.allowReboot reboots every node at about the same time, past Slipway's gates,
    and no shutdown waits long for its turn. Turn it off, and set services.slipway.reboot.enable
    and services.slipway.reboot.timer.enable. The timer's windows take the place of rebootWindow.
  '';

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
      assertion = cfg.rollback.enable || cfg.acceptRequests != [ ] -> cfg.enable;
      message = ''
        services.slipway.reboot.rollback and acceptRequests need the fleet lock. Set
        services.slipway.reboot.enable.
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
