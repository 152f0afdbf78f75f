# What every machine of the example fleet has. Replace the disk, the boot loader and the address.
{
  boot.loader.systemd-boot.enable = true;
  fileSystems."/" = {
    device = "/dev/disk/by-label/nixos";
    fsType = "ext4";
  };
  fileSystems."/boot" = {
    device = "/dev/disk/by-label/boot";
    fsType = "vfat";
  };

  services.slipway = {
    enable = true;
    kubelet = {
      server = "https://192.0.2.10:6443";
      caFile = "/var/lib/secrets/ca.crt";
      settings.clusterDNS = [ "10.96.0.10" ];
    };
  };

  system.stateVersion = "26.05";
}
