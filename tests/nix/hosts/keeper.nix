# Never deletes its Node, and takes a slot for a reboot.
{
  services.slipway.scuttle.delete = false;
  services.slipway.reboot.enable = true;
}
