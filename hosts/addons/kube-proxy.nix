# kube-proxy's objects, from the options under services.kubernetes.
kubernetes:
let
  labels.k8s-app = "kube-proxy";
  object =
    apiVersion: kind: content:
    {
      inherit apiVersion kind;
      metadata.name = "kube-proxy";
    }
    // content;
  named = key: value: [
    {
      name = "cluster";
      ${key} = value;
    }
  ];
  account = "/var/run/secrets/kubernetes.io/serviceaccount";
in
[
  (object "v1" "ServiceAccount" { })

  (object "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" {
    roleRef = {
      apiGroup = "rbac.authorization.k8s.io";
      kind = "ClusterRole";
      name = "system:node-proxier";
    };
    subjects = [
      {
        kind = "ServiceAccount";
        namespace = "kube-system";
        name = "kube-proxy";
      }
    ];
  })

  # The API server's Service works only once kube-proxy does, so it needs the real address.
  (object "v1" "ConfigMap" {
    data.kubeconfig = builtins.toJSON {
      apiVersion = "v1";
      kind = "Config";
      clusters = named "cluster" {
        server = kubernetes.apiserverAddress;
        certificate-authority = "${account}/ca.crt";
      };
      users = named "user" { tokenFile = "${account}/token"; };
      contexts = named "context" {
        cluster = "cluster";
        user = "cluster";
      };
      current-context = "cluster";
    };
  })

  (object "apps/v1" "DaemonSet" {
    spec.selector.matchLabels = labels;
    spec.template.metadata = { inherit labels; };
    spec.template.spec = {
      hostNetwork = true;
      priorityClassName = "system-node-critical";
      serviceAccountName = "kube-proxy";
      tolerations = [ { operator = "Exists"; } ];
      containers = [
        {
          name = "kube-proxy";
          image = "registry.k8s.io/kube-proxy:v${kubernetes.package.version}";
          command = [
            "kube-proxy"
            "--kubeconfig=/etc/kube-proxy/kubeconfig"
            "--proxy-mode=nftables"
            "--cluster-cidr=${kubernetes.clusterCidr}"
            "--hostname-override=$(NODE)"
          ];
          env = [
            {
              name = "NODE";
              valueFrom.fieldRef.fieldPath = "spec.nodeName";
            }
          ];
          securityContext.privileged = true;
          volumeMounts = [
            {
              name = "config";
              mountPath = "/etc/kube-proxy";
            }
          ];
        }
      ];
      volumes = [
        {
          name = "config";
          configMap.name = "kube-proxy";
        }
      ];
    };
  })
]
