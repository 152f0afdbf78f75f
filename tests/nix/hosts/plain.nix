# The generation before Slipway protected the node.
{
  services.slipway.scuttle.enable = false;
}
