# Configurations in which a node could not take its turn.
{ config, ... }:
let
  inherit (config.services.slipway) scuttle;
  cfg = config.services.slipway.reboot;
in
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
