{ lib, worker, ... }:
let
  node = kubelet: networking: {
    imports = [ worker ];
    services.slipway = { inherit kubelet; };
    inherit networking;
  };
  filtering = {
    nftables.enable = true;
    firewall.filterForward = true;
  };
  clusterNetworks = [
    "192.0.2.0/24"
    "2001:db8::/64"
  ];
  gateway = bridge: {
    inherit bridge;
    type = "bridge";
    isGateway = true;
  };

  lines = text: lib.remove "" (map lib.trim (lib.splitString "\n" text));
  hasLines = text: wanted: lib.subtractLists (lines text) wanted == [ ];
  ruleset = config: config.networking.nftables.tables.nixos-fw.content;
  trusted = config: lib.sort lib.lessThan config.networking.firewall.trustedInterfaces;
in
{
  "a worker that names no pod network is warned" = {
    module = worker;
    warned = "services.slipway.kubelet.cni.provider";
  };

  "a worker without cluster DNS is warned" = {
    module = worker;
    warned = "will not resolve Services";
  };

  "a ruleset that is flushed is warned of" = {
    module = node { } {
      nftables.enable = true;
      nftables.flushRuleset = true;
    };
    warned = "wipe the rules of kube-proxy";
  };

  "flannel gets its tunnel's port and its bridge, and no warning" = {
    module = node {
      cni.provider = "flannel";
      settings.clusterDNS = [ "10.96.0.10" ];
    } { };
    check =
      config:
      config.networking.firewall.allowedUDPPorts == [ 8472 ]
      && config.networking.firewall.allowedTCPPorts == [ 10250 ]
      && toString (trusted config) == "cni0 lo"
      && config.warnings == [ ];
  };

  "Calico gets BGP, both tunnels, and iptables' spelling of its interfaces" = {
    module = node { cni.provider = "calico"; } { };
    check =
      config:
      toString config.networking.firewall.allowedTCPPorts == "179 5473 10250"
      && config.networking.firewall.allowedUDPPorts == [ 4789 ]
      && toString (trusted config) == "cali+ lo"
      && hasLines config.networking.firewall.extraCommands [
        "iptables -w -A nixos-fw -s 0.0.0.0/0 -p 4 -j nixos-fw-accept"
      ];
  };

  "Cilium gets no reverse-path check, and nftables' spelling of its interfaces" = {
    module = node { cni.provider = "cilium"; } filtering;
    check =
      config:
      !lib.hasInfix "hook prerouting" (ruleset config)
      && toString (trusted config) == "cilium_host cilium_net lo lxc*"
      && hasLines (ruleset config) [
        "tcp dport { 4240, 10250 } accept"
        "udp dport { 8472 } accept"
      ];
  };

  "an overlay's pods are forwarded to only from its tunnels" = {
    module = node { cni.provider = "flannel"; } filtering;
    check =
      config:
      lines config.networking.firewall.extraForwardRules == [
        ''iifname "cni0" accept''
        ''iifname "flannel.1" oifname "cni0" accept''
        ''iifname "flannel-v6.1" oifname "cni0" accept''
      ];
  };

  "the pods' gateways of cni.networks are trusted and routed to" = {
    module = node {
      cni.networks."10-a.conf" = {
        type = "bridge";
        isDefaultGateway = true;
      };
      cni.networks."20-b.conflist".plugins = [
        {
          type = "bridge";
          bridge = "pods0";
          isGateway = true;
        }
        { type = "portmap"; }
      ];
    } filtering;
    check =
      config:
      toString (trusted config) == "cni0 lo pods0"
      && hasLines (ruleset config) [
        ''iifname "pods0" accept''
        ''oifname "pods0" accept''
      ];
  };

  "a bridge that may lead to other machines is not trusted" = {
    module = {
      imports = lib.singleton (
        node {
          cni.networks."10-a.conflist".plugins = [
            (gateway "scripted0")
            (gateway "networkd0")
            (gateway "manager0")
            (gateway "flat0" // { isGateway = false; })
          ];
        } filtering
      );
      networking.bridges.scripted0.interfaces = [ "eth0" ];
      networking.networkmanager.ensureProfiles.profiles.uplink.connection = {
        id = "uplink";
        type = "bridge";
        interface-name = "manager0";
      };
      systemd.network.netdevs."10-uplink".netdevConfig = {
        Kind = "bridge";
        Name = "networkd0";
      };
    };
    check =
      config: trusted config == [ "lo" ] && config.networking.firewall.extraForwardRules == "";
  };

  "clusterNetworks closes the ports to all others, with iptables" = {
    module = node {
      inherit clusterNetworks;
      cni.provider = "flannel";
    } { };
    check =
      config:
      config.networking.firewall.allowedTCPPorts == [ ]
      && config.networking.firewall.allowedUDPPorts == [ ]
      && hasLines config.networking.firewall.extraCommands [
        "iptables -w -A nixos-fw -s 192.0.2.0/24 -p tcp --dport 10250 -j nixos-fw-accept"
        "ip6tables -w -A nixos-fw -s 2001:db8::/64 -p udp --dport 8472 -j nixos-fw-accept"
      ];
  };

  "clusterNetworks closes the ports to all others, with nftables" = {
    module = node {
      inherit clusterNetworks;
      cni.provider = "calico";
    } filtering;
    check =
      config:
      config.networking.firewall.extraCommands == ""
      && config.networking.firewall.allowedTCPPorts == [ ]
      && !hasLines (ruleset config) [ ''oifname "cali*" accept'' ]
      && hasLines (ruleset config) [
        "ip saddr 192.0.2.0/24 meta l4proto 4 accept"
        "ip6 saddr 2001:db8::/64 tcp dport 179 accept"
        ''ip saddr 192.0.2.0/24 oifname "cali*" accept''
      ];
  };

  "a network that is no address is rejected" = {
    module = node { clusterNetworks = [ "192.0.2.0/24; reboot" ]; } { };
    invalid = config: config.services.slipway.kubelet.clusterNetworks;
  };

  "firewalld is refused rules that it would lose" = {
    module = node { inherit clusterNetworks; } { firewall.backend = "firewalld"; };
    refused = "services.firewalld.zones";
  };

  "every spelling of an IPv6 network is accepted" = {
    module = node {
      clusterNetworks = [
        "::/0"
        "::1"
        "2001:db8:0:0:0:0:0:1/128"
        "2001:db8:1:2:3:4:5::"
        "2001:db8::1:2:3:4:5"
        "FD00:10:244::/56"
      ];
    } { };
    check = config: lib.length config.services.slipway.kubelet.clusterNetworks == 6;
  };
}
// lib.listToAttrs (
  map
    (
      network:
      lib.nameValuePair "the network ${network} is rejected" {
        module = node { clusterNetworks = [ network ]; } { };
        invalid = config: config.services.slipway.kubelet.clusterNetworks;
      }
    )
    [
      "2001:db8:::1"
      "2001:db8::1:2:3:4:5:6"
      "fd00:10:244/56"
      "fd00:10:244:/56"
      "fd00::10::/64"
    ]
)
