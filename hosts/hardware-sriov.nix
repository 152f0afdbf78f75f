# A two-socket worker that hands virtual functions to its pods. Replace the devices with your own.
{
  imports = [ ./worker.nix ];

  services.slipway = {
    hardware = {
      enable = true;
      mode = "sriov";
      machine = {
        memory = "256Gi";
        cpus = 64;
        numaNodes = 2;
      };
      hugepages."1Gi".perNode = {
        "0" = 16;
        "1" = 16;
      };
      defaultHugepageSize = "1Gi";
      cpus = {
        reserved = "0-1,32-33";
        isolated = "2-31,34-63";
      };
      devices = {
        # Two functions for DPDK, and two that stay network interfaces.
        ens1f0 = {
          functions = 4;
          vfioFunctions = [
            0
            1
          ];
        };
        "0000:d8:00.0".vfio = true;
      };
    };
    kubelet.settings = {
      cpuManagerPolicy = "static";
      topologyManagerPolicy = "single-numa-node";
    };
  };
}
