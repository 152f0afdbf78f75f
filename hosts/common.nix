# What every machine of the fleet has. Replace the disks, the boot loader and the SSH key.
{ config, lib, ... }:
let
  machines = import ./machines.nix;
  address = machines.${config.networking.hostName}.address or null;
in
{
  options.fleet.secrets = lib.mkOption {
    type = lib.types.attrsOf lib.types.str;
    description = "The files that this machine needs in /var/lib/secrets, each with the user that reads it.";
  };

  config = {
    boot.loader.systemd-boot.enable = true;
    fileSystems."/" = {
      device = "/dev/disk/by-label/nixos";
      fsType = "ext4";
    };
    fileSystems."/boot" = {
      device = "/dev/disk/by-label/boot";
      fsType = "vfat";
    };

    services.openssh.enable = true;
    users.users.root.openssh.authorizedKeys.keys = [ ];

    fleet.secrets."ca.crt" = "root";

    # For secrets that were copied by hand. colmena gives its own the same owners.
    systemd.tmpfiles.settings.fleet-secrets = {
      "/var/lib/secrets".d.mode = "0755";
    }
    // lib.mapAttrs' (
      file: user:
      lib.nameValuePair "/var/lib/secrets/${file}" {
        z = {
          inherit user;
          mode = if lib.hasSuffix ".crt" file then "0644" else "0600";
        };
      }
    ) config.fleet.secrets;

    services.slipway = {
      enable = true;
      kubelet = {
        server = "https://${machines.control-plane.address}:6443";
        caFile = "/var/lib/secrets/ca.crt";
        settings.clusterDNS = [ "10.96.0.10" ];
        extraArgs = lib.optional (address != null) "--node-ip=${address}";
      };
      dns.enable = true; # Without DHCP, set dns.upstreams too.
      reboot.enable = true;
    };

    # flannel's VXLAN, and pods' traffic to their own node.
    networking.firewall = {
      allowedUDPPorts = [ 8472 ];
      trustedInterfaces = [
        "cni0"
        "flannel.1"
      ];
    };

    system.stateVersion = "26.05";
  };
}
