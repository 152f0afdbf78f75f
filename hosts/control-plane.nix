# NixOS's own etcd, API server, controller manager and scheduler, beside Slipway's kubelet.
{ config, lib, ... }:
let
  secret = name: "/var/lib/secrets/${name}";
  credential = name: {
    certFile = secret "${name}.crt";
    keyFile = secret "${name}.key";
  };
in
{
  imports = [
    ./addons.nix
    ./common.nix
  ];

  fleet.secrets =
    lib.genAttrs [ "admin.kubeconfig" "node.crt" "node.key" ] (_: "root")
    // lib.genAttrs (
      [
        "ca.key"
        "front-proxy-ca.crt"
        "service-account.key"
        "tokens.csv"
      ]
      ++ lib.concatMap (name: [ "${name}.crt" "${name}.key" ]) [
        "apiserver"
        "apiserver-kubelet"
        "controller-manager"
        "front-proxy-client"
        "scheduler"
      ]
    ) (_: "kubernetes");

  # What lets workers join, delete their Nodes and take turns to reboot.
  services.slipway.addons.install.slipway = {
    namespace = "kube-system";
    pre = [ config.services.slipway.manifests ];
  };

  services.etcd.enable = true;

  services.kubernetes = {
    masterAddress = (import ./machines.nix).control-plane.address;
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
      tokenAuthFile = secret "tokens.csv";
      preferredAddressTypes = "InternalIP";
    };

    controllerManager = {
      enable = true;
      kubeconfig = credential "controller-manager";
      rootCaFile = secret "ca.crt";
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
