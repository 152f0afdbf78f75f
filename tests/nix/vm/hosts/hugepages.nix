# Hugepages, and an isolated CPU.
{ lib, ... }:
{
  services.slipway.hardware = {
    enable = true;
    hugepages."2Mi".count = lib.mkDefault 16;
    cpus = {
      reserved = "0";
      isolated = "1";
    };
  };
}
