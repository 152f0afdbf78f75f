# A provider's agent owns its resolv.conf.
{
  imports = [ ./dns-common ];

  networking.resolvconf.enable = false;
  services.slipway.dns.guard.enable = true;
}
