{ lib, worker, ... }:
let
  flannel = module: {
    imports = [
      worker
      module
    ];
    services.slipway.kubelet.cni.provider = lib.mkDefault "flannel";
    services.slipway.kubelet.settings.clusterDNS = [ "10.96.0.10" ];
  };
  k3s = module: {
    imports = [ module ];
    services.k3s.enable = true;
    services.slipway.scuttle.enable = true;
  };

  warns = warned: module: { inherit module warned; };
  silent = module: {
    inherit module;
    check = config: config.warnings == [ ];
  };

  filters = {
    networking.nftables.enable = true;
    networking.firewall.filterForward = true;
  };
  immutable = {
    system.etc.overlay.enable = true;
    system.etc.overlay.mutable = false;
  };
  also = first: second: { imports = [ first second ]; };
  dualStack.services.slipway.kubelet.extraArgs = [ "--node-ip=192.0.2.11,2001:db8::11" ];
in
{
  "filterForward with a known pod network" = silent (flannel filters);
  "filterForward with a bridge of cni.networks" = silent (
    flannel (
      also filters {
        services.slipway.kubelet.cni.provider = "other";
        services.slipway.kubelet.cni.networks."10-pods.conf" = {
          type = "bridge";
          bridge = "pods0";
          isGateway = true;
        };
      }
    )
  );
  "filterForward with an unknown one" = warns "drop all traffic" (
    flannel (also filters { services.slipway.kubelet.cni.provider = "other"; })
  );
  "filterForward beside k3s" = warns "drop all traffic" (
    k3s (also filters { networking.firewall.extraForwardRules = ''iifname "lxcbr0" accept''; })
  );
  "filterForward with the remedy" = silent (
    k3s (also filters { networking.firewall.extraForwardRules = "iifname cni0 accept"; })
  );

  "flushRuleset beside k3s" = warns "wipe the rules" (k3s {
    networking.nftables.enable = true;
    networking.nftables.ruleset = "table inet mine {}";
  });

  "an immutable /etc" = warns "unless /etc/cni/net.d can be" (flannel immutable);
  "an immutable /etc beside k3s" = warns "unless /etc/rancher can be" (k3s immutable);
  "an immutable /etc beside k3s with another pod network" = warns "/etc/cni/net.d and" (
    k3s (also immutable { services.k3s.extraFlags = [ "--flannel-backend=none" ]; })
  );
  "an immutable /etc with the remedy" = silent (
    flannel (
      also immutable {
        fileSystems."/etc/cni" = {
          device = "/var/lib/cni-etc";
          fsType = "none";
          options = [ "bind" ];
        };
      }
    )
  );

  "networkd leaves routes alone beside k3s" = silent (k3s { networking.useNetworkd = true; });
  "networkd that is told to remove them" = warns "Remove ManageForeignRoutes" (flannel {
    networking.useNetworkd = true;
    systemd.network.config.networkConfig.ManageForeignRoutes = true;
  });

  "a dual-stack node" = warns "will not forward" (flannel dualStack);
  "a dual-stack node of kubeadm's" = warns "will not forward" {
    virtualisation.containerd.enable = true;
    services.slipway.scuttle.enable = true;
    systemd.services.kubelet = {
      environment.KUBELET_EXTRA_ARGS = "--node-ip=192.0.2.11,2001:db8::11";
      script = "kubelet $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS";
    };
  };
  "a pod range in IPv6" = warns "will not forward" (flannel {
    services.slipway.kubelet.cni.networks."10-pods.conflist".plugins = lib.singleton {
      type = "bridge";
      ipam.ranges = [ [ { subnet = "fd00:244::/64"; } ] ];
    };
  });
  "a dual-stack node with the remedy" = silent (
    flannel (also dualStack { boot.kernel.sysctl."net.ipv6.conf.all.forwarding" = 1; })
  );
}
