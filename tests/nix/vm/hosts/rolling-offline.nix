# The node has no address.
{
  lab.staticInterface = null;
  networking.useDHCP = false;
  services.slipway.reboot.rollback.within = 60;
}
