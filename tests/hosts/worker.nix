# Deletes its Node at every shutdown.
{
  services.slipway.scuttle.delete = true;
}
