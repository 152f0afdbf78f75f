# A deploy to `hugepages` that asks for more memory than the machine has.
{
  services.slipway.hardware.hugepages."2Mi".count = 9999;
}
