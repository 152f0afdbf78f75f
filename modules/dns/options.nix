{ config, lib, ... }:
let
  slipway = config.services.slipway;
  inherit (config.services) kubernetes;
  rancher = import ../lib/rancher.nix { inherit config lib; };

  octet = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
  ipv4 = "(${octet}\\.){3}${octet}";
  ipv6 = "[0-9a-f]*:[0-9a-f]*:[0-9a-f:]*(%[A-Za-z0-9_.-]+)?";
  address = lib.types.strMatching "${ipv4}|${ipv6}" // {
    description = "IP address, in lower case and without a port";
  };
  label = "[a-z0-9_]([-a-z0-9_]*[a-z0-9])?";
  domain = lib.types.strMatching "${label}(\\.${label})*" // {
    description = "domain name, in lower case and without a dot at either end";
  };

  kubelet =
    if slipway.kubelet.enable then
      slipway.kubelet.settings
    else if kubernetes.kubelet.enable then
      {
        clusterDNS = kubernetes.kubelet.clusterDns;
        inherit (kubernetes.kubelet) clusterDomain;
      }
      // kubernetes.kubelet.extraConfig
    else if rancher != null then
      {
        clusterDNS =
          if rancher.setting "cluster-dns" != null then
            lib.splitString "," (rancher.setting "cluster-dns")
          else
            lib.optional (rancher.setting "service-cidr" == null) "10.43.0.10";
        clusterDomain = lib.defaultTo "cluster.local" (rancher.setting "cluster-domain");
      }
    else
      { };
  kubeletDomain = lib.removeSuffix "." (kubelet.clusterDomain or "");
in
{
  options.services.slipway.dns = {
    enable = lib.mkEnableOption (
      "name resolution that knows the cluster's names, yet works without cluster DNS"
    );

    backend = lib.mkOption {
      type = lib.types.enum [
        "resolved"
        "dnsmasq"
        "plain"
      ];
      default = if config.services.resolved.enable then "resolved" else "dnsmasq";
      defaultText = lib.literalMD "`resolved` where systemd-resolved runs, else `dnsmasq`";
      description = ''
        What routes names by their suffix. `plain` runs no local resolver and lists cluster DNS
        before the upstreams: while cluster DNS is silent, every lookup then waits for `timeout`.
      '';
    };

    clusterDNS = lib.mkOption {
      type = lib.types.listOf address;
      default = kubelet.clusterDNS or [ ];
      defaultText = lib.literalMD "that of Slipway's kubelet, `services.kubernetes`, k3s or RKE2";
      example = [ "10.96.0.10" ];
      description = "The addresses of cluster DNS. The `plain` back end lists only the first.";
    };

    clusterDomain = lib.mkOption {
      type = domain;
      default = if kubeletDomain == "" then "cluster.local" else kubeletDomain;
      defaultText = lib.literalMD ''
        that of Slipway's kubelet, `services.kubernetes`, k3s or RKE2, else `cluster.local`
      '';
      description = "The domain whose names go to cluster DNS.";
    };

    extraDomains = lib.mkOption {
      type = lib.types.listOf domain;
      default = [ ];
      example = [ "clusterset.local" ];
      description = "Further domains whose names go to cluster DNS.";
    };

    upstreams = lib.mkOption {
      type = lib.types.listOf address;
      default = [ ];
      example = [ "192.0.2.53" ];
      description = ''
        Resolvers for all other names, asked before those from DHCP. They are added to
        `networking.nameservers`. The guard uses them only while the provider names none.
      '';
    };

    timeout = lib.mkOption {
      type = lib.types.ints.between 1 30;
      default = 2;
      description = ''
        Seconds that a lookup waits for a silent server. It has no effect with resolved, or with the
        guard, which keeps the provider's options.
      '';
    };

    bootstrapImages = lib.mkOption {
      type = lib.types.listOf lib.types.nonEmptyStr;
      default = [ ];
      example = [ "registry.k8s.io/coredns/coredns:v1.12.1" ];
      description = ''
        Images without which cluster DNS cannot answer: CoreDNS, the CNI agent and kube-proxy.
        Evaluation fails if one of them, or the pause image, can only be pulled through a cluster
        name.
      '';
    };

    kubeletResolvConf = lib.mkOption {
      type = lib.types.str;
      readOnly = true;
      default =
        if config.services.resolved.enable then
          "/run/systemd/resolve/resolv.conf"
        else
          "/run/slipway-dns/upstream.conf";
      defaultText = lib.literalMD ''
        resolved's `/run/systemd/resolve/resolv.conf`, else `/run/slipway-dns/upstream.conf`
      '';
      description = ''
        The resolv.conf with the upstreams alone. Slipway's kubelet, `services.kubernetes`, k3s,
        RKE2 and `kubeletContainer` get it by themselves. Give it to any other kubelet as
        `resolvConf`.
      '';
    };

    kubeletContainer = lib.mkOption {
      type = lib.types.nullOr lib.types.nonEmptyStr;
      default = null;
      example = "kubelet";
      description = ''
        The one of `virtualisation.oci-containers.containers` that runs kubelet. The folder of
        `kubeletResolvConf` is mounted into it, and `--resolv-conf` is appended to its `cmd`.
      '';
    };

    guard = {
      enable = lib.mkEnableOption (
        "`slipway dns guard`, for a host where a provider's agent owns resolv.conf"
      );

      file = lib.mkOption {
        type = lib.types.strMatching "/.+";
        default = "/etc/resolv.conf";
        description = "The file that the agent writes.";
      };
    };
  };
}
