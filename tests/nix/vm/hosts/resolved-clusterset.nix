# What a deploy adds to `resolved`: another domain of the cluster.
{
  services.slipway.dns.extraDomains = [ "clusterset.local" ];
}
