# What a deploy makes of hardware-kernel: more hugepages, and the IOMMU's arguments become required.
{ config, ... }:
{
  imports = [ ./hardware-kernel.nix ];

  services.slipway.hardware = {
    mode = "sriov";
    hugepages."2Mi".count = 48;
  };

  lab.render.files."/etc/pre-switch-check" = config.system.preSwitchChecks.slipway-hardware;
}
