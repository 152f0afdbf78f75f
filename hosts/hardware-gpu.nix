# A worker that passes a GPU to virtual machines in pods, as KubeVirt does. Replace the addresses.
{
  imports = [ ./worker.nix ];

  # A display driver that has had the card may not let go of it.
  boot.blacklistedKernelModules = [ "nouveau" ];

  services.slipway = {
    hardware = {
      enable = true;
      mode = "sriov";
      hugepages."1Gi".count = 64;
      # The card's audio function is in the same IOMMU group, so it goes too.
      devices."0000:65:00.0".vfio = true;
      devices."0000:65:00.1".vfio = true;
    };
    kubelet = {
      labels."example.org/gpu" = "passthrough";
      taints = [ { key = "example.org/gpu"; } ];
    };
  };
}
