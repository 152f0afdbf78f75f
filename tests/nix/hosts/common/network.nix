# The network of a host with one card, eth0. The guest boots NixOS's own units for it.
{ config, lib, ... }:
let
  inherit (config.lab) number staticInterface;

  scripted = lib.filter (service: lib.elem "networking-scripted.target" service.partOf) (
    lib.attrValues config.systemd.services
  );
  udevRules = lib.filter (lib.hasInfix "network-addresses-") (
    lib.splitString "\n" config.services.udev.extraRules
  );
in
{
  options.lab.staticInterface = lib.mkOption {
    type = lib.types.nullOr lib.types.str;
    default = "eth0";
    description = "The interface that has the node's address, or null to ask the lab for a lease.";
  };

  config = {
    networking = {
      usePredictableInterfaceNames = false;
      useDHCP = lib.mkDefault (staticInterface == null);
      interfaces = lib.mkIf (staticInterface != null) {
        ${staticInterface}.ipv4 = {
          addresses = lib.singleton {
            address = "192.168.1.${toString (number + 1)}";
            prefixLength = 24;
          };
          # Not networking.defaultGateway, with which NixOS itself orders the address's unit before
          # network-online.target. That would hide a missing order.
          routes = lib.singleton {
            address = "0.0.0.0";
            prefixLength = 0;
            via = "192.168.1.1";
          };
        };
      };
    };

    lab.render = lib.mkIf (scripted != [ ]) {
      units = [ "networking-scripted.target" ] ++ map (service: service.name) scripted;
      packagedUnits = [ "network.target" ];
      files."/etc/udev/rules.d/99-local.rules" = lib.concatLines udevRules;
    };
  };
}
