# Routes names with systemd-resolved. The lab's guest has too old a systemd for that.
{
  services.resolved.enable = true;

  services.slipway = {
    kubelet.settings.clusterDNS = [ "10.96.0.10" ];
    dns.enable = true;
    dns.upstreams = [ "192.168.1.1" ];
    containerd.registries."registry.gitlab.svc.cluster.local:5000".url =
      "http://registry.gitlab.svc.cluster.local:5000";
    containerd.registries."private.example.test:5001".credentialsFile = "/var/lib/secrets/registry";
  };
}
