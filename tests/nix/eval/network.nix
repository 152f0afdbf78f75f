{ lib, worker, ... }:
let
  system = module: {
    imports = [
      worker
      module
    ];
  };

  # What a unit stops before. An order passes only through a unit that is active, so this follows
  # none but our own, which must be wanted.
  stopsBefore =
    config: name:
    let
      units = lib.attrValues config.systemd.services ++ lib.attrValues config.systemd.targets;
      scope = config.systemd.units."cri-containerd-.scope".text;
      after =
        name:
        if name == "cri-containerd-.scope" then
          lib.splitString " " (lib.head (builtins.match ".*\nAfter=([^\n]*)\n.*" scope))
        else
          lib.concatMap (
            unit:
            lib.optionals (unit.name == name) unit.after
            ++ lib.optional (lib.elem name unit.before) unit.name
          ) units;
      target = config.systemd.targets.slipway-network;
    in
    assert target.enable && lib.elem "multi-user.target" target.wantedBy;
    after name ++ lib.optionals (lib.elem target.name (after name)) (after target.name);

  ours = config: [
    config.services.slipway.scuttle.criService
    "cri-containerd-.scope"
    "scuttle-clear-pods.service"
    "scuttle.service"
  ];

  outlast =
    names: config:
    lib.all (
      our: lib.subtractLists (stopsBefore config our) (map (name: "${name}.service") names) == [ ]
    ) (ours config);

  isUnordered = name: config: !lib.elem "${name}.service" (stopsBefore config "scuttle.service");

  # Users replace apiUnits, so nothing may depend on its default.
  outlasting = names: module: {
    module = system {
      imports = [ module ];
      services.slipway.scuttle.apiUnits = [ ];
    };
    check = config: lib.all (name: config.systemd.services ? ${name}) names && outlast names config;
  };

  static.ipv4.addresses = lib.singleton {
    address = "192.0.2.11";
    prefixLength = 24;
  };
  threeCards.networking.interfaces = {
    eth0 = static;
    eth1.ipv6.addresses = lib.singleton {
      address = "2001:db8::11";
      prefixLength = 64;
    };
    usb0.ipv4.addresses = lib.singleton {
      address = "192.0.2.1";
      prefixLength = 30;
    };
  };
  isAddressUnit = lib.hasPrefix "network-addresses-";
  awaitedAddresses =
    config: lib.filter isAddressUnit config.systemd.services.scuttle-clear-pods.wants;

  vpn.services.openvpn.servers.office.config = "";

  # Whether a shell pattern matches, as in dhcpcd and networkd.
  matches =
    patterns: name:
    lib.any (
      pattern:
      builtins.match (lib.replaceStrings [ "." "*" "?" "[!" ] [ "\\." ".*" "." "[^" ] pattern) name
      != null
    ) patterns;
  podInterfaces = [
    "cali0123456789a"
    "cilium_host"
    "cni0"
    "flannel.1"
    "kube-bridge"
    "kube-ipvs0"
    "lxc0123456789ab"
    "nodelocaldns"
    "tunl0"
    "veth0a1b2c3d"
    "vethf1e2d3c4"
    "vxlan.calico"
  ];
  leavesOnlyPodsAlone =
    uplinks: patterns:
    lib.all (matches patterns) podInterfaces
    && !lib.any (matches patterns) (
      uplinks
      ++ [
        "bond0"
        "enp1s0"
        "eth0"
        "vxlan0"
      ]
    );
in
{
  "scripted addresses, bonds, VLANs, bridges and tunnels outlast the runtime" =
    outlasting
      [
        "bond0-netdev"
        "br0-netdev"
        "gre1-netdev"
        "network-addresses-br0"
        "network-addresses-eth0"
        "network-addresses-eth2"
        "network-local-commands"
        "sit1-netdev"
        "vlan7-netdev"
      ]
      {
        networking = {
          interfaces.eth2 = static;
          interfaces.br0 = static;
          bonds.bond0.interfaces = [ "eth0" ];
          vlans.vlan7 = {
            id = 7;
            interface = "bond0";
          };
          bridges.br0.interfaces = [ "vlan7" ];
          greTunnels.gre1.type = "gre";
          sits.sit1 = { };
        };
      };

  "dhcpcd, Wi-Fi, PPP and Open vSwitch outlast the runtime" =
    outlasting [ "dhcpcd" "ovs-vswitchd" "ovsdb" "pppd-dsl" "vs0-netdev" "wpa_supplicant" ]
      {
        networking.wireless.enable = true;
        networking.vswitches.vs0.interfaces.eth0 = { };
        services.pppd = {
          enable = true;
          peers.dsl.config = "";
        };
      };

  "networkd outlasts the runtime, also where nothing waits for it to be online" =
    outlasting [ "systemd-networkd" "systemd-resolved" ]
      {
        networking.useNetworkd = true;
        systemd.network.wait-online.enable = false;
      };

  "NetworkManager outlasts the runtime" = outlasting [ "ModemManager" "NetworkManager" "iwd" ] {
    networking.networkmanager = {
      enable = true;
      wifi.backend = "iwd";
    };
  };

  "ConnMan and IfState outlast the runtime" = outlasting [ "connman" "ifstate" ] {
    services.connman.enable = true;
    networking.ifstate.enable = true;
  };

  "tunnels outlast the runtime" =
    outlasting
      [
        "nebula@mesh"
        "netbird-work"
        "openconnect-oc0"
        "openvpn-office"
        "strongswan-swanctl"
        "tailscaled"
        "tinc.mesh"
        "wg-quick-wg0"
        "wireguard-wg1"
        "wireguard-wg1-peer-hub"
        "yggdrasil"
        "zerotierone"
      ]
      {
        imports = [ vpn ];
        networking = {
          openconnect.interfaces.oc0 = { };
          wg-quick.interfaces.wg0.configFile = "/var/lib/secrets/wg0.conf";
          wireguard.interfaces.wg1 = {
            privateKeyFile = "/var/lib/secrets/wg1.key";
            peers = lib.singleton {
              name = "hub";
              publicKey = "key";
              allowedIPs = [ "192.0.2.0/24" ];
            };
          };
        };
        services = {
          nebula.networks.mesh = {
            ca = "/var/lib/secrets/nebula-ca.crt";
            cert = "/var/lib/secrets/nebula.crt";
            key = "/var/lib/secrets/nebula.key";
          };
          netbird.clients.work.port = 51821;
          strongswan-swanctl.enable = true;
          tailscale.enable = true;
          tinc.networks.mesh = { };
          yggdrasil.enable = true;
          zerotierone.enable = true;
        };
      };

  "routing daemons, a local balancer and a local resolver outlast the runtime" =
    outlasting [ "babeld" "bird" "frr" "haproxy" "keepalived" "unbound" ]
      {
        services = {
          babeld.enable = true;
          bird.enable = true;
          bird.config = "";
          frr.bgpd.enable = true;
          haproxy.enable = true;
          haproxy.config = "";
          keepalived.enable = true;
          unbound.enable = true;
          unbound.resolveLocalQueries = false;
        };
      };

  "a user's own unit is found by what it declares" = outlasting [ "first" "second" ] {
    systemd.services.first.wantedBy = [ "network-online.target" ];
    systemd.services.second.after = [ "network-pre.target" ];
  };

  "a unit that only waits for the network does not hold up the runtime" = {
    module = system {
      systemd.services.first.wantedBy = [ "network-online.target" ];
      systemd.services.first.after = [ "network-online.target" ];
      systemd.services.second.requiredBy = [ "network-online.target" ];
      systemd.services.second.unitConfig.After = "network-online.target";
    };
    check = config: isUnordered "first" config && isUnordered "second" config;
  };

  "the address outlasts k3s" = {
    module = {
      networking.interfaces.eth0 = static;
      services.k3s.enable = true;
      services.slipway.scuttle.enable = true;
    };
    check = outlast [ "network-addresses-eth0" ];
  };

  "nothing is started, and no unit of the node changes, for a new tunnel" = {
    module = system vpn;
    check =
      config:
      let
        inherit (config.systemd) targets units;
      in
      with targets.slipway-network;
      wants ++ requires ++ bindsTo ++ partOf ++ requiredBy == [ ]
      && !lib.any (name: lib.hasInfix "openvpn" units.${name}.text) (ours config)
      && !lib.hasInfix "slipway-network" units."containerd.service".text;
  };

  "a boot waits for the card that has the node's address, and for no other" = {
    module = system {
      imports = [ threeCards ];
      services.slipway.kubelet.extraArgs = [ "--node-ip=192.0.2.11,2001:db8::11" ];
    };
    check =
      config:
      awaitedAddresses config == [
        "network-addresses-eth0.service"
        "network-addresses-eth1.service"
      ];
  };

  "a boot waits for no card without --node-ip" = {
    module = system threeCards;
    check = config: awaitedAddresses config == [ ];
  };

  "a boot waits for no scripted address under networkd" = {
    module = system {
      imports = [ threeCards ];
      networking.useNetworkd = true;
      services.slipway.kubelet.extraArgs = [ "--node-ip=192.0.2.11" ];
    };
    check = config: awaitedAddresses config == [ ];
  };

  "a boot waits for the card that has k3s's address" = {
    module = {
      imports = [ threeCards ];
      services.k3s.enable = true;
      services.k3s.nodeIP = "192.0.2.11";
      services.slipway.scuttle.enable = true;
    };
    check = config: awaitedAddresses config == [ "network-addresses-eth0.service" ];
  };

  "units that start after the node's own are left out, and make no cycle" = {
    module = system {
      systemd.services = {
        wg-quick-direct.after = [ "kubelet.service" ];
        wg-quick-indirect.after = [ "agent.service" ];
        agent.after = [ "containerd.service" ];
        wg-quick-reversed = { };
        kubelet.before = [ "wg-quick-reversed.service" ];
        wg-quick-late.after = [ "multi-user.target" ];
        wg-quick-grouped.after = [ "cluster.target" ];
        kubelet.wantedBy = [ "cluster.target" ];
        wg-quick-raw.unitConfig.After = "network.target scuttle.service";
        wg-quick-raw-indirect.after = [ "raw.service" ];
        raw.unitConfig.After = [ "kubelet.service" ];
        wg-quick-raw-reversed = { };
        agent.unitConfig.Before = "wg-quick-raw-reversed.service";
        wg-quick-packaged.after = [ "docker.service" ];
        wg-quick-early = { };
      };
      virtualisation.docker.enable = true;
    };
    check =
      config:
      lib.filter (lib.hasPrefix "wg-quick-") config.systemd.targets.slipway-network.after
      == [ "wg-quick-early.service" ];
  };

  "networkUnits adds and drops single units" = {
    module = system {
      imports = [ vpn ];
      services.slipway.scuttle.networkUnits = {
        my-tunnel = true;
        openvpn-office = false;
      };
    };
    check = config: outlast [ "dhcpcd" "my-tunnel" ] config && isUnordered "openvpn-office" config;
  };

  "a unit of networkUnits that needs kubelet" = {
    module = system {
      systemd.services.tunnel.after = [ "kubelet.service" ];
      services.slipway.scuttle.networkUnits.tunnel = true;
    };
    refused = "slipway-network.target after tunnel.service after kubelet.service";
  };

  "a unit of networkUnits that waits for the whole boot" = {
    module = system {
      systemd.services.tunnel.after = [ "multi-user.target" ];
      services.slipway.scuttle.networkUnits.tunnel = true;
    };
    refused = "tunnel.service after multi-user.target";
  };

  "two units under one name of networkUnits" = {
    module = system { services.slipway.scuttle.networkUnits."a b" = true; };
    refused = ''networkUnits has ["a b"]'';
  };

  "dhcpcd leaves pods' interfaces alone" = {
    module = worker;
    check = config: leavesOnlyPodsAlone [ ] config.networking.dhcpcd.denyInterfaces;
  };

  "dhcpcd leaves k3s' pods alone too" = {
    module = {
      services.k3s.enable = true;
      services.slipway.scuttle.enable = true;
    };
    check = config: leavesOnlyPodsAlone [ ] config.networking.dhcpcd.denyInterfaces;
  };

  "dhcpcd keeps uplinks that are named like a pod's" = {
    module = system {
      networking.interfaces.veth0.useDHCP = true;
      networking.interfaces.veth-up.useDHCP = true;
      networking.dhcpcd.allowInterfaces = [ "lxcbr*" ];
    };
    check =
      config:
      leavesOnlyPodsAlone [ "lxcbr0" "veth-up" "veth0" ] config.networking.dhcpcd.denyInterfaces;
  };

  "networkd leaves pods' interfaces, routes and rules alone" = {
    module = system {
      networking.useNetworkd = true;
      systemd.network.networks = {
        "10-all".matchConfig.Type = "ether";
        "20-uplinks".name = "veth0 vethf";
      };
    };
    check =
      config:
      let
        first = lib.head (lib.attrValues config.systemd.network.networks);
        settings = config.environment.etc."systemd/networkd.conf".text;
      in
      first.linkConfig.Unmanaged
      && leavesOnlyPodsAlone [ "veth0" "vethf" ] (lib.splitString " " first.matchConfig.Name)
      && lib.all (key: lib.hasInfix "${key}=false" settings) [
        "ManageForeignRoutes"
        "ManageForeignRoutingPolicyRules"
      ];
  };

  "NetworkManager and ConnMan leave pods' interfaces alone" = {
    module = system {
      networking.networkmanager.ensureProfiles.profiles.uplink.connection = {
        id = "uplink";
        type = "ethernet";
        interface-name = "lxcbr0";
      };
    };
    check =
      config:
      let
        section = config.networking.networkmanager.settings.device-slipway-pods;
        blacklist = config.services.connman.networkInterfaceBlacklist;
        specs = lib.splitString "," section.match-device;
      in
      !section.managed
      && leavesOnlyPodsAlone [ ] (map (lib.removePrefix "interface-name:") specs)
      && lib.elem "except:interface-name:lxcbr0" specs
      && lib.subtractLists blacklist [ "cali" "lxc" "virbr" ] == [ "lxc" ];
  };
}
