{
  lib,
  pkgs,
  worker,
  ...
}:
let
  system = module: {
    imports = [
      worker
      module
    ];
  };
  kubelet = settings: system { services.slipway.kubelet = settings; };
  settings = config: builtins.fromJSON config.environment.etc."slipway/kubelet.json".text;
  command = config: config.systemd.services.kubelet.serviceConfig.ExecStart;
in
{
  "importing the modules changes nothing" = {
    module = { };
    check =
      config:
      !(config.systemd.units ? "kubelet.service")
      && !(config.systemd.units ? "scuttle.service")
      && !config.virtualisation.containerd.enable;
  };

  "a token makes a worker that bootstraps and renews its certificate" = {
    module = worker;
    check =
      config:
      lib.hasInfix "--bootstrap-kubeconfig=/etc/slipway/bootstrap-kubeconfig" (command config)
      && (settings config).rotateCertificates
      && config.services.slipway.scuttle.kubeconfigPath == "/var/lib/kubelet/kubeconfig";
  };

  "CNI directories stay writable, and nothing in them is deleted" = {
    module = kubelet { cni.plugins.tuning = null; };
    check =
      config:
      let
        rules = config.systemd.tmpfiles.settings.slipway-cni;
      in
      lib.attrNames rules."/opt/cni/bin" == [ "d" ]
      && lib.attrNames rules."/etc/cni/net.d" == [ "d" ]
      && rules ? "/opt/cni/bin/loopback"
      && !(rules ? "/opt/cni/bin/tuning")
      && !(config.environment.etc ? "cni/net.d")
      && config.systemd.services.kubelet.preStart == "";
  };

  "the firewall and the kernel let pods through, beside other modules' sysctls" = {
    module = system {
      boot.kernel.sysctl."net.ipv4.ip_forward" = 1;
      services.slipway.kubelet = {
        openNodePorts = true;
        conventionalPaths = true;
      };
    };
    check =
      config:
      config.networking.firewall.checkReversePath == "loose"
      && config.networking.firewall.allowedTCPPorts == [ 10250 ]
      && (lib.head config.networking.firewall.allowedUDPPortRanges).from == 30000
      && config.boot.kernel.sysctl."net.ipv4.ip_forward" == 1
      && lib.elem "br_netfilter" config.boot.kernelModules
      && config.systemd.tmpfiles.settings.slipway-paths ? "/usr/local/bin";
  };

  "labels, taints, settings and arguments arrive as written" = {
    module = kubelet {
      labels."topology.kubernetes.io/zone" = "a";
      taints = [ { key = "gpu"; } ];
      settings.maxPods = 200;
      extraArgs = [ "--provider-id=a b%n$HOME" ];
    };
    check =
      config:
      lib.hasInfix ''"--node-labels=topology.kubernetes.io/zone=a"'' (command config)
      && lib.hasInfix "\"--provider-id=a b%%n$$HOME\"" (command config)
      && (settings config).maxPods == 200
      && (lib.head (settings config).registerWithTaints).effect == "NoSchedule";
  };

  "no credential" = {
    module = kubelet { bootstrap.tokenFile = null; };
    refused = "has no credential";
  };

  "two credentials" = {
    module = kubelet { kubeconfigFile = "/var/lib/secrets/kubeconfig"; };
    refused = "kubeconfigFile, bootstrap.tokenFile";
  };

  "a certificate without its key" = {
    module = kubelet {
      bootstrap.tokenFile = null;
      certFile = "/var/lib/secrets/node.crt";
    };
    refused = "Set both";
  };

  "a token without a server" = {
    module = kubelet { server = lib.mkForce null; };
    refused = "server and caFile";
  };

  "a secret in the store" = {
    module = kubelet { bootstrap.tokenFile = "${./kubelet.nix}"; };
    invalid = config: config.services.slipway.kubelet.bootstrap.tokenFile;
  };

  "a secret given as a Nix path" = {
    module = kubelet { bootstrap.tokenFile = /var/lib/secrets/bootstrap-token; };
    invalid = config: config.services.slipway.kubelet.bootstrap.tokenFile;
  };

  "a second kubelet" = {
    module = system { services.k3s.enable = true; };
    refused = "two kubelets";
  };

  "cgroupfs" = {
    module = kubelet { settings.cgroupDriver = "cgroupfs"; };
    refused = "cgroupDriver";
  };

  "kubelet has the tools of the machine's file systems" = {
    module = system {
      boot.supportedFilesystems = {
        nfs = true;
        xfs = true;
        zfs = true;
      };
      networking.hostId = "00000001";
    };
    check =
      config:
      lib.all (tool: lib.elem tool config.systemd.services.kubelet.path) [
        config.boot.zfs.package
        pkgs.nfs-utils
        pkgs.xfsprogs.bin
      ];
  };

  "without ZFS, kubelet does not carry it" = {
    module = worker;
    check = config: !lib.elem config.boot.zfs.package config.systemd.services.kubelet.path;
  };

  "swap" = {
    module = system { zramSwap.enable = true; };
    refused = "failSwapOn";
  };

  "a dependency that a deploy would pull on" = {
    module = system { systemd.services.kubelet.requires = [ "containerd.service" ]; };
    refused = "Use wants and after";
  };

  "a label that kubelet may not set" = {
    module = kubelet { labels."node-role.kubernetes.io/worker" = ""; };
    refused = "may not set";
  };

  "a label that would smuggle in another" = {
    module = kubelet { labels.pool = "a,b=c"; };
    refused = "not a valid label";
  };
}
