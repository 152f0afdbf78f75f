# Hugepages, and an isolated CPU that the guest's first boot does not have.
{ lib, ... }:
{
  imports = [ ./hardware-common ];

  services.slipway.hardware = {
    enable = true;
    hugepages."2Mi".count = lib.mkDefault 16;
    cpus = {
      reserved = "0";
      isolated = "1";
    };
  };
}
