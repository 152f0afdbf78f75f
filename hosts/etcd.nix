# A single etcd, for the API server beside it. Pods on the host's network can reach loopback, and
# every node has a certificate from the cluster's authority, so etcd trusts only one of its own.
{ config, ... }:
let
  secret = name: "/var/lib/secrets/${name}";
  name = config.networking.hostName;
  clientUrl = "https://127.0.0.1:2379";
  peerUrl = "https://127.0.0.1:2380";
in
{
  fleet.secrets = {
    "apiserver-etcd.crt" = "kubernetes";
    "apiserver-etcd.key" = "kubernetes";
    "etcd-ca.crt" = "root";
    "etcd.crt" = "etcd";
    "etcd.key" = "etcd";
  };

  # NixOS's API server gives each of the addresses a default that is not on loopback.
  services.etcd = {
    enable = true;
    inherit name;
    listenClientUrls = [ clientUrl ];
    advertiseClientUrls = [ clientUrl ];
    listenPeerUrls = [ peerUrl ];
    initialAdvertisePeerUrls = [ peerUrl ];
    initialCluster = [ "${name}=${peerUrl}" ];
    clientCertAuth = true;
    peerClientCertAuth = true;
    trustedCaFile = secret "etcd-ca.crt";
    certFile = secret "etcd.crt";
    keyFile = secret "etcd.key";
  };

  services.kubernetes.apiserver.etcd = {
    servers = [ clientUrl ];
    caFile = secret "etcd-ca.crt";
    certFile = secret "apiserver-etcd.crt";
    keyFile = secret "apiserver-etcd.key";
  };

  # It reads its whole database before it reports that it has started.
  systemd.services.etcd.serviceConfig.TimeoutStartSec = "10min";

  # The API server gives up on an etcd that is slow to come, and hangs in stopping without one.
  systemd.services.kube-apiserver = {
    wants = [ "etcd.service" ];
    after = [ "etcd.service" ];
  };
}
