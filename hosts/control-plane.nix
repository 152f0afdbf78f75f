# NixOS's own etcd, API server, controller manager and scheduler, beside Slipway's kubelet.
# You provide the files under /var/lib/secrets; the user `kubernetes` must be able to read its own.
{ config, ... }:
let
  secret = name: "/var/lib/secrets/${name}";
  credential = name: {
    certFile = secret "${name}.crt";
    keyFile = secret "${name}.key";
  };
in
{
  imports = [ ./common.nix ];

  services.etcd.enable = true;

  services.kubernetes = {
    masterAddress = "192.0.2.10";
    apiserverAddress = config.services.slipway.kubelet.server;
    caFile = secret "ca.crt";
    clusterCidr = "10.244.0.0/16";
    addons.dns.enable = false;

    apiserver = {
      enable = true;
      allowPrivileged = true;
      serviceClusterIpRange = "10.96.0.0/16";
      etcd.servers = config.services.etcd.listenClientUrls;
      tlsCertFile = secret "apiserver.crt";
      tlsKeyFile = secret "apiserver.key";
      kubeletClientCaFile = null;
      kubeletClientCertFile = secret "apiserver-kubelet.crt";
      kubeletClientKeyFile = secret "apiserver-kubelet.key";
      serviceAccountKeyFile = secret "service-account.key";
      serviceAccountSigningKeyFile = secret "service-account.key";
      extraOpts = "--enable-bootstrap-token-auth";
    };

    controllerManager = {
      enable = true;
      kubeconfig = credential "controller-manager";
      serviceAccountKeyFile = secret "service-account.key";
      extraOpts = "--cluster-signing-cert-file=${secret "ca.crt"} --cluster-signing-key-file=${secret "ca.key"}";
    };

    scheduler = {
      enable = true;
      kubeconfig = credential "scheduler";
    };
  };

  services.slipway.kubelet = credential "node" // {
    taints = [ { key = "node-role.kubernetes.io/control-plane"; } ];
  };

  networking.firewall.allowedTCPPorts = [ 6443 ];
}
