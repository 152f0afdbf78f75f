# Has NixOS's default network: dhcpcd on every interface.
{
  imports = [ ./worker.nix ];

  lab.staticInterface = null;
}
