# Routes names with dnsmasq, and has a registry of every kind.
{ config, lib, ... }:
let
  caFile = "/var/lib/secrets/ca.crt";
  credentialsFile = "/var/lib/secrets/registry";
  private = "containerd/certs.d/private.example.test:5001/hosts.toml";
in
{
  imports = [ ./dns-common ];

  services.slipway.dns.extraDomains = [ "clusterset.local" ];

  services.slipway.containerd.registries = {
    "registry.gitlab.svc.cluster.local:5000".url = "http://registry.gitlab.svc.cluster.local:5000";

    "private.example.test:5001" = {
      inherit caFile credentialsFile;
      certFile = "/var/lib/secrets/node.crt";
      keyFile = "/var/lib/secrets/node.key";
    };

    # In sorted order, the last would come first.
    "mirrored.example.test".mirrors = [
      {
        url = "https://silent.example.test";
        dialTimeout = 1;
      }
      "https://registry.example.test:9"
      {
        url = "https://registry.example.test";
        inherit caFile;
        dialTimeout = 30; # An emulated machine can take seconds to reach a live server.
      }
      "http://registry.example.test:5000"
    ];
  };

  # Only texts are rendered, so this link into /run goes by way of tmpfiles.
  environment.etc.${private}.enable = false;
  lab.render.files."/etc/tmpfiles.d/etc-links.conf" = lib.concatLines [
    "L /etc/${private} - - - - ${config.environment.etc.${private}.source}"
  ];
}
