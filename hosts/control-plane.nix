# NixOS's own etcd, API server, controller manager and scheduler, beside Slipway's kubelet.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit ((import ./machines.nix).control-plane) address;
  inherit (config.services.slipway.kubelet) server;

  secret = name: "/var/lib/secrets/${name}";
  credential = name: {
    certFile = secret "${name}.crt";
    keyFile = secret "${name}.key";
  };

  # In the order in which they stop.
  units = [
    "kube-scheduler.service"
    "kube-controller-manager.service"
    "kube-apiserver.service"
    "etcd.service"
  ];
in
{
  imports = [
    ./addons.nix
    ./common.nix
    ./etcd.nix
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
  fleet.secretReaders = units;

  # They do not run as root, so their secrets need owners first.
  systemd.services.fleet-secrets = {
    wantedBy = units;
    before = units;
  };

  # What lets workers join, delete their Nodes and take turns to reboot.
  services.slipway.addons.install.slipway = {
    namespace = "kube-system";
    pre = [ config.services.slipway.manifests ];
  };

  services.kubernetes = {
    masterAddress = address;
    apiserverAddress = server;
    caFile = secret "ca.crt";
    clusterCidr = "10.244.0.0/16";
    addons.dns.enable = false;

    apiserver = {
      enable = true;
      # By default it is that of the default route, which its certificate may not have.
      advertiseAddress = address;
      allowPrivileged = true;
      serviceClusterIpRange = "10.96.0.0/16";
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

    # There is one of each. With an election, they would exit whenever the API server is slow.
    controllerManager = {
      enable = true;
      leaderElect = false;
      kubeconfig = credential "controller-manager";
      rootCaFile = secret "ca.crt";
      serviceAccountKeyFile = secret "service-account.key";
      extraOpts = toString [
        "--cluster-signing-cert-file=${secret "ca.crt"}"
        "--cluster-signing-key-file=${secret "ca.key"}"
      ];
    };

    scheduler = {
      enable = true;
      leaderElect = false;
      kubeconfig = credential "scheduler";
    };
  };

  # The controller manager exits if the API server is not ready within seconds, which would fail
  # the deploy. So the API server counts as started only once it is.
  systemd.services.kube-apiserver = {
    path = [ pkgs.curl ];
    postStart = ''
      until curl --fail --silent --output /dev/null --max-time 30 --noproxy '*' \
        --cacert ${secret "ca.crt"} ${server}/readyz; do
        kill -0 "$MAINPID"
        sleep 3
      done
    '';
    serviceConfig.TimeoutStartSec = lib.mkDefault "10min";
  };

  services.slipway.kubelet = credential "node" // {
    taints = [ { key = "node-role.kubernetes.io/control-plane"; } ];
  };

  networking.firewall.allowedTCPPorts = [ 6443 ];
}
