{ lib, worker, ... }:
let
  upstreamFile = "/run/slipway-dns/upstream.conf";

  # A worker that knows cluster DNS, without the DNS part and with it.
  bare = module: {
    imports = [
      worker
      module
    ];
    services.slipway.kubelet.settings.clusterDNS = [ "10.96.0.10" ];
  };
  alone = module: {
    imports = [ module ];
    services.slipway.dns.enable = true;
  };
  routed = module: bare (alone module);
  dns = settings: routed { services.slipway.dns = settings; };
  refused = text: module: {
    inherit module;
    refused = text;
  };

  static.networking.useDHCP = false;
  resolved.services.resolved.enable = true;
  inCluster = "registry.gitlab.svc.cluster.local:5000";
  containerd = settings: routed { services.slipway.containerd = settings; };

  openresolv = config: config.environment.etc."resolvconf.conf".text;
  hasNoneOfOurUnits =
    config:
    !lib.any (name: config.systemd.units ? ${name}) [
      "scuttle.service"
      "slipway-images.service"
    ];
in
{
  "dnsmasq routes each domain to each server, and the upstreams stay listed" = {
    module = dns {
      clusterDNS = [
        "10.96.0.10"
        "fd00::a"
      ];
      extraDomains = [ "clusterset.local" ];
      upstreams = [ "192.0.2.53" ];
    };
    check =
      config:
      config.services.dnsmasq.settings.server == [
        "/cluster.local/10.96.0.10"
        "/cluster.local/fd00::a"
        "/clusterset.local/10.96.0.10"
        "/clusterset.local/fd00::a"
      ]
      && config.networking.nameservers == [ "192.0.2.53" ]
      && lib.elem upstreamFile config.systemd.services.dhcpcd.serviceConfig.ReadWritePaths
      && lib.hasInfix "\nresolv_conf_local_only=NO\n" (openresolv config)
      && config.services.slipway.kubelet.settings.resolvConf == upstreamFile;
  };

  "resolved gets a delegate that is no default route" = {
    module = routed {
      networking.useNetworkd = true;
      services.tailscale.enable = true;
      services.slipway.dns = {
        extraDomains = [ "clusterset.local" ];
        upstreams = [ "192.0.2.53" ];
      };
    };
    check =
      config:
      lib.trim config.environment.etc."systemd/dns-delegate.d/slipway-cluster.dns-delegate".text
      == "[Delegate]\nDNS=10.96.0.10\nDefaultRoute=false\nDomains=~cluster.local ~clusterset.local"
      && config.services.resolved.settings.Resolve.DNS == [ "192.0.2.53" ]
      && !config.services.dnsmasq.enable
      && config.services.slipway.kubelet.settings.resolvConf == "/run/systemd/resolve/resolv.conf";
  };

  "the guard feeds dnsmasq, and leaves openresolv alone" = {
    module = routed {
      imports = [ static ];
      networking.resolvconf.enable = false;
      services.slipway.dns.guard.enable = true;
    };
    check =
      config:
      lib.hasInfix
        ''"--upstream-file=${upstreamFile}" "--nameserver=127.0.0.1" "--ignore=10.96.0.10"''
        config.systemd.services.slipway-dns-guard.serviceConfig.ExecStart
      && config.services.dnsmasq.settings.resolv-file == [ upstreamFile ]
      && !(config.systemd.paths ? slipway-dns-split);
  };

  "with the plain form, a mirror's dial outlasts the wait for cluster DNS" = {
    module = routed {
      services.slipway.dns.backend = "plain";
      services.slipway.dns.timeout = 7;
      services.slipway.containerd.registries."docker.io".mirrors = [ "https://mirror.example.org" ];
    };
    check =
      config:
      lib.hasInfix "timeout:7" (openresolv config)
      &&
        lib.hasInfix ''dial_timeout = "12s"''
          config.environment.etc."containerd/certs.d/docker.io/hosts.toml".text
      && !config.services.dnsmasq.enable;
  };

  "beside services.kubernetes" = {
    module = alone {
      services.kubernetes = {
        roles = [ "node" ];
        masterAddress = "master.example.org";
        kubelet.clusterDns = [ "10.0.0.254" ];
        kubelet.clusterDomain = "k8s.example.org";
      };
    };
    check =
      config:
      config.services.kubernetes.kubelet.extraConfig.resolvConf == upstreamFile
      && config.services.dnsmasq.settings.server == [ "/k8s.example.org/10.0.0.254" ]
      && hasNoneOfOurUnits config;
  };

  "beside k3s" = {
    module = alone { services.k3s.enable = true; };
    check =
      config:
      config.systemd.services.k3s.environment.K3S_RESOLV_CONF == upstreamFile
      && config.services.dnsmasq.settings.server == [ "/cluster.local/10.43.0.10" ]
      && hasNoneOfOurUnits config;
  };

  "beside k3s with its own flags" = {
    module = alone {
      services.k3s.enable = true;
      services.k3s.extraFlags =
        "--cluster-dns 10.9.0.10 --service-cidr=10.9.0.0/16 --cluster-domain=k3s.test";
    };
    check = config: config.services.dnsmasq.settings.server == [ "/k3s.test/10.9.0.10" ];
  };

  "beside a kubelet in a container" = {
    module = alone {
      virtualisation.oci-containers.containers.kubelet = {
        image = "registry.example.org/kubelet:1";
        cmd = [ "--config=/etc/kubelet.yaml" ];
      };
      services.slipway.dns = {
        clusterDNS = [ "10.3.0.10" ];
        kubeletContainer = "kubelet";
      };
    };
    check =
      config:
      let
        container = config.virtualisation.oci-containers.containers.kubelet;
      in
      container.cmd == [
        "--config=/etc/kubelet.yaml"
        "--resolv-conf=${upstreamFile}"
      ]
      && container.volumes == [ "/run/slipway-dns:/run/slipway-dns:ro" ]
      && lib.elem "nss-lookup.target" config.systemd.services.podman-kubelet.after
      && hasNoneOfOurUnits config;
  };

  "cluster DNS alone in networking.nameservers" =
    refused "needs CoreDNS, which needs its image"
      (bare {
        imports = [ static ];
        networking.nameservers = [ "10.96.0.10" ];
      });
  "cluster DNS alone in a fixed resolv.conf" = refused "only resolver" (bare {
    networking.resolvconf.enable = false;
    environment.etc."resolv.conf".text = "# nameserver 192.0.2.53\r\nnameserver 10.96.0.10\r\n";
  });
  "no upstream at all" = refused "only resolver" (routed static);

  "a loopback upstream" = refused "would list 127.0.0.53, which makes a loop" (dns {
    upstreams = [ "127.0.0.53" ];
  });
  "cluster DNS among resolved's upstreams" = refused "would list 10.96.0.10" (routed {
    imports = [ resolved ];
    networking.nameservers = [ "10.96.0.10" ];
  });
  "kubelet reads the host's resolv.conf" = refused "would list 127.0.0.1" (routed {
    services.slipway.kubelet.settings.resolvConf = "/etc/resolv.conf";
  });
  "cluster DNS listed by hand reaches kubelet" = refused "makes a loop" (bare {
    networking.nameservers = [
      "10.96.0.10"
      "192.0.2.53"
    ];
  });

  "a pause image behind a cluster name" = refused "needs pods, which need this image" (containerd {
    pauseImage = "${inCluster}/pause:3";
  });
  "a bootstrap image, led into the cluster" = refused "coredns/coredns:1 lives only" (routed {
    services.slipway.dns.bootstrapImages = [ "coredns/coredns:1" ];
    services.slipway.containerd.registries._default = {
      url = "http://${inCluster}";
      mirrors = lib.singleton {
        url = "https://mirror.example.org";
        capabilities = [ "pull" ];
      };
    };
  });
  "a preloaded image, and one with an outside mirror, may have cluster names" = {
    module = routed {
      services.slipway.dns.bootstrapImages = [ "other.svc.cluster.local/coredns:1" ];
      services.slipway.containerd = {
        pauseImage = "${inCluster}/pause:3";
        images."${inCluster}/pause:3" = "/var/lib/images/pause.tar";
        registries."other.svc.cluster.local".mirrors = [ "https://mirror.example.org" ];
      };
    };
    check = config: config.services.slipway.containerd.images ? "${inCluster}/pause:3";
  };
  "an API server behind a cluster name" = refused "kubelet.server is a cluster name" (routed {
    services.slipway.kubelet.server = lib.mkForce "https://kubernetes.default.svc.cluster.local";
  });

  "no address of cluster DNS" = refused "cannot tell the address" (alone { });
  "dnsmasq beside resolved" = refused "exactly where systemd-resolved runs" (routed {
    imports = [ resolved ];
    services.slipway.dns.backend = "dnsmasq";
  });
  "resolved without delegates" = refused "before systemd 258" (
    routed (
      { pkgs, ... }:
      {
        imports = [ resolved ];
        systemd.package = pkgs.systemd // {
          version = "257.9";
        };
      }
    )
  );
  "the guard beside resolved" = refused "nothing to guard" (routed {
    imports = [ resolved ];
    services.slipway.dns.guard.enable = true;
  });
  "nothing writes resolv.conf" = refused "cannot put its resolver" (routed {
    networking.resolvconf.enable = false;
  });
  "rotate" = refused "rotate" (routed { networking.resolvconf.extraOptions = [ "rotate" ]; });

  "an address with a port" = {
    module = dns { upstreams = [ "192.0.2.53:53" ]; };
    invalid = config: config.services.slipway.dns.upstreams;
  };
  "a domain that would add a setting" = {
    module = dns { extraDomains = [ "a.test/\naddress=/#/" ]; };
    invalid = config: config.services.slipway.dns.extraDomains;
  };
}
