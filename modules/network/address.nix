# NixOS sets a static address only once udev announces its device, and waits for none but the
# default gateway's. An order holds only between units that start together, so the runtime could
# begin first, and the clean-up before kubelet would reach no API server.
{ config, lib, ... }:
let
  cfg = config.services.slipway.scuttle;
  nodeAddresses = import ./node-addresses.nix { inherit config lib; };

  # A boot should not wait for another card, which may be missing while the node works.
  hasNodeAddress =
    interface:
    lib.any (each: lib.elem each.address nodeAddresses) (
      interface.ipv4.addresses ++ interface.ipv6.addresses
    );

  addressUnits = map (interface: "network-addresses-${interface.name}.service") (
    lib.filter hasNodeAddress (lib.attrValues config.networking.interfaces)
  );
in
{
  config = lib.mkIf cfg.enable {
    systemd.services.scuttle-clear-pods.wants = lib.filter (
      name: config.systemd.services ? ${lib.removeSuffix ".service" name}
    ) addressUnits;
  };
}
