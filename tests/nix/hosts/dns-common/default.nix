# What the hosts of the DNS scenarios share, with NixOS's own units for name resolution.
{ config, lib, ... }:
let
  inherit (config.services) dnsmasq;
in
{
  # The upstream resolver comes with a lease, for which the scenarios stand in.
  networking.useDHCP = true;

  services.slipway = {
    kubelet.settings.clusterDNS = [ "10.96.0.10" ];
    dns.enable = lib.mkDefault true;
    dns.bootstrapImages = [ "registry.example.test/coredns:lab" ];
    containerd.registries."registry.example.test".caFile = "/var/lib/secrets/ca.crt";
  };

  lab.render = {
    units = lib.optionals config.networking.resolvconf.enable [
      "resolvconf.service"
      "network-local-commands.service"
    ];
    etc = [ "resolvconf.conf" ];
    files = lib.mkIf dnsmasq.enable {
      ${builtins.unsafeDiscardStringContext "${dnsmasq.configFile}"} = dnsmasq.configFile.text;
    };
  };
}
