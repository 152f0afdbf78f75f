# What the hosts of the DNS scenarios share. It also renders NixOS's own units for name resolution.
{ config, lib, ... }:
let
  inherit (config.services) dnsmasq;
  inherit (config.systemd) services;

  storePath = path: builtins.unsafeDiscardStringContext (lib.trim (toString path));
  script = command: text: { ${storePath command} = "#!/bin/bash\nset -e\n${text}"; };
  scriptUnits = lib.optionals config.networking.resolvconf.enable [
    "resolvconf"
    "network-local-commands"
  ];
in
{
  services.slipway = {
    kubelet.settings.clusterDNS = [ "10.96.0.10" ];
    dns.enable = lib.mkDefault true;
    dns.bootstrapImages = [ "registry.example.test/coredns:lab" ];
    containerd.registries."registry.example.test".caFile = "/var/lib/secrets/ca.crt";
  };

  lab.render = {
    units = map (name: "${name}.service") scriptUnits;
    etc = [ "resolvconf.conf" ];
    files = lib.mkMerge (
      map (name: script services.${name}.serviceConfig.ExecStart services.${name}.script) scriptUnits
      ++ lib.optionals dnsmasq.enable [
        (script services.dnsmasq.serviceConfig.ExecStartPre services.dnsmasq.preStart)
        { ${storePath dnsmasq.configFile} = dnsmasq.configFile.text; }
      ]
    );
  };
}
