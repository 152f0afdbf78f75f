# Takes requests from slipway-fleet, and rolls back.
{ lib, ... }:
{
  imports = [ ./boot-loader.nix ];

  services.slipway.reboot = {
    enable = true;
    acceptRequests = [
      "reboot"
      "power-off"
    ];
    rollback.enable = true;
    rollback.within = lib.mkDefault 900;
  };
}
