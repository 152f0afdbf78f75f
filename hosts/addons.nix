# The example cluster's add-ons, for its control plane: Services, the pod network, DNS, and Kueue.
{ config, pkgs, ... }:
let
  secret = name: "/var/lib/secrets/${name}";
in
{
  services.slipway.addons = {
    kubeconfig = secret "admin.kubeconfig";

    install.kube-proxy = {
      namespace = "kube-system";
      pre = import ./addons/kube-proxy.nix config.services.kubernetes;
    };

    # Its manifest brings its namespace, and has the cluster's pod network, 10.244.0.0/16.
    install.flannel = {
      namespace = "kube-flannel";
      needs = [ "kube-proxy" ];
      pre = [ "${import ./addons/flannel.nix pkgs}" ];
    };

    install.coredns = {
      namespace = "kube-system";
      needs = [ "flannel" ];
      pre = [ ./addons/coredns.yaml ];
    };

    install.kueue = {
      namespace = "kueue-system";
      needs = [ "flannel" ];
      chart.path = pkgs.fetchFromGitHub {
        owner = "kubernetes-sigs";
        repo = "kueue";
        tag = "v0.17.0";
        rootDir = "charts/kueue";
        hash = "sha256-InNpjWDTcb4x07gsxOwzx+TqUnH5T8caK1Tq8o0EWvY=";
      };
      chart.valuesFiles = [ ./addons/kueue-values.yaml ];
      post = [ ./addons/kueue-queues.yaml ];
      ready = [
        {
          kind = "ClusterQueue";
          name = "batch";
          condition = "Active";
        }
      ];
    };
  };

  # Kueue extends the API, and must be able to tell that a request comes from the API server.
  services.kubernetes.apiserver = {
    proxyClientCertFile = secret "front-proxy-client.crt";
    proxyClientKeyFile = secret "front-proxy-client.key";
    extraOpts = toString [
      "--requestheader-client-ca-file=${secret "front-proxy-ca.crt"}"
      "--requestheader-allowed-names=front-proxy-client"
      "--requestheader-username-headers=X-Remote-User"
      "--requestheader-group-headers=X-Remote-Group"
      "--requestheader-extra-headers-prefix=X-Remote-Extra-"
    ];
  };
}
