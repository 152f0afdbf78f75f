# Has its address and its route on a bridge, over a bond, over the card.
{
  imports = [ ./worker.nix ];

  lab.staticInterface = "br0";
  networking = {
    bridges.br0.interfaces = [ "bond0" ];
    bonds.bond0 = {
      interfaces = [ "eth0" ];
      driverOptions.mode = "active-backup";
    };
  };
}
