# Never deletes its Node.
{
  services.slipway.scuttle.delete = false;
}
