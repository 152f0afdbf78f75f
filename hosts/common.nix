# What every machine of the fleet has. Its disks, boot loader and network are in machines/<name>/.
{ config, lib, ... }:
let
  machines = import ./machines.nix;
  address = machines.${config.networking.hostName}.address or null;
in
{
  imports = [ ./secrets.nix ];

  services.openssh.enable = true;

  fleet.secrets."ca.crt" = "root";
  fleet.secretReaders = [
    "kubelet.service"
    "scuttle.service"
  ];

  services.slipway = {
    enable = true;
    kubelet = {
      server = "https://${machines.control-plane.address}:6443";
      caFile = "/var/lib/secrets/ca.crt";
      cni.provider = "flannel";
      clusterNetworks = lib.catAttrs "address" (lib.attrValues machines) ++ [ "10.244.0.0/16" ];
      settings.clusterDNS = [ "10.96.0.10" ];
      extraArgs = lib.optional (address != null) "--node-ip=${address}";
    };
    dns.enable = true; # Without DHCP or networking.nameservers, set dns.upstreams too.
    reboot.enable = true;
    reboot.acceptRequests = [ "reboot" ]; # For `slipway-fleet roll`. `down` needs "power-off" too.
  };
}
