# Lists cluster DNS and then the upstreams, with no local resolver.
{
  imports = [ ./dns-common ];

  services.slipway.dns.backend = "plain";
  services.slipway.dns.upstreams = [ "192.168.1.1" ];
}
