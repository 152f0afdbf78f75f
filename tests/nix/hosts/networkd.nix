# Gets its lease through networkd, by NixOS's default .network file.
{ config, lib, ... }:
{
  imports = [ ./worker.nix ];

  lab.staticInterface = null;
  networking.useNetworkd = true;
  services.resolved.enable = false; # The guest has none.

  lab.render = {
    packagedUnits = [
      "systemd-networkd.service"
      "systemd-networkd-wait-online.service"
    ];
    etc = [ "systemd/networkd.conf" ];
    files = lib.mapAttrs' (
      name: unit: lib.nameValuePair "/etc/systemd/network/${name}" unit.text
    ) config.systemd.network.units;
  };
}
