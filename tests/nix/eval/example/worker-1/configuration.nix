# A virtual machine with a static address, as it was installed.
{
  imports = [ ./hardware-configuration.nix ];

  boot.loader.grub.device = "/dev/vda";

  networking = {
    hostName = "nixos";
    useDHCP = false;
    nameservers = [ "192.0.2.53" ];
    interfaces.ens3.ipv4.addresses = [
      {
        address = "192.0.2.11";
        prefixLength = 24;
      }
    ];
  };

  system.stateVersion = "25.11";
}
