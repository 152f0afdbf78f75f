# Heeds the notices of the lab's own metadata service.
{
  services.slipway.scuttle = {
    platform = "aws";
    metadataUrl = "http://192.168.1.1:1338";
    metrics.enable = true;
  };
}
