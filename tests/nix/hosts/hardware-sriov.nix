# The devices and NUMA nodes are those that tests/scenarios/hardware_sriov_test.go gives the guest.
{
  imports = [ ./hardware-common ];

  services.slipway.hardware = {
    enable = true;
    mode = "sriov";
    hugepages."2Mi".perNode = {
      "0" = 4;
      "1" = 12;
    };
    devices = {
      "0000:01:00.0".functions = 2;
      eth1.vfio = true;
    };
  };
}
