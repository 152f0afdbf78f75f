# The bug: cluster DNS is the only resolver. Slipway refuses this, so its assertions are off.
{ lib, ... }:
{
  imports = [ ./dns-common ];

  assertions = lib.mkForce [ ];

  services.slipway.dns.enable = false;
  networking.resolvconf.enable = false;
  environment.etc."resolv.conf".text = "nameserver 10.96.0.10\n";
  lab.render.etc = [ "resolv.conf" ];
}
