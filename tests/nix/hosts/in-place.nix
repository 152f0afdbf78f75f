# A single node, whose pods have nowhere to go, under a hypervisor that times a power-off.
{
  services.slipway.reboot.enable = true;
  services.slipway.scuttle = {
    stopInPlace = true;
    powerOffLimit = 180;
  };
}
