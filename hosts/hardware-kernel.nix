# A DPDK worker whose network cards keep the kernel's drivers. It never reboots by itself.
{
  imports = [ ./worker.nix ];

  services.slipway = {
    hardware = {
      enable = true;
      hugepages."2Mi".count = 2048;
      cpus = {
        reserved = "0-1";
        isolated = "4-15";
      };
    };
    # Gives Guaranteed pods CPUs of their own.
    kubelet.settings.cpuManagerPolicy = "static";
  };
}
