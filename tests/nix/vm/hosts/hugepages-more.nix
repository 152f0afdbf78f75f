# What a deploy makes of `hugepages`: more of them, and a kernel argument becomes required.
{
  services.slipway.hardware = {
    hugepages."2Mi".count = 48;
    requiredKernelParams = [ "iommu=pt" ];
  };
}
