# Deletes its Node at every shutdown.
{
  services.slipway.scuttle.delete = true;
  services.slipway.kubelet.settings.clusterDNS = [ "10.96.0.10" ];
}
