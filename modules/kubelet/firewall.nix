# What the firewall must allow on a Kubernetes node.
{ config, lib, ... }:
let
  cfg = config.services.slipway.kubelet;
  inherit (config.networking) firewall;

  # What each pod network needs in its default mode. A star ends a prefix of interface names.
  providers = {
    calico = {
      podInterfaces = [ "cali*" ];
      tunnels = [
        "tunl0"
        "vxlan.calico"
        "vxlan-v6.calico"
      ];
      tcp = [
        179 # BGP
        5473 # Typha
      ];
      udp = [ 4789 ];
      ipip = true;
    };
    cilium = {
      podInterfaces = [
        "cilium_host"
        "cilium_net"
        "lxc*"
      ];
      tunnels = [ "cilium_vxlan" ];
      tcp = [ 4240 ]; # Health checks
      udp = [ 8472 ];
      routed = false;
      # It routes packets for its proxies by a mark, and those fail even the loose check.
      checkReversePath = false;
    };
    flannel = {
      podInterfaces = [ "cni0" ];
      tunnels = [
        "flannel.1"
        "flannel-v6.1"
      ];
      udp = [ 8472 ];
      routed = false;
    };
    other = { };
  };

  provider = {
    podInterfaces = [ ];
    tunnels = [ ];
    tcp = [ ];
    udp = [ ];
    ipip = false;
    # Whether other nodes' pods may arrive outside a tunnel.
    routed = true;
    # The strict check drops pod traffic that returns by another interface.
    checkReversePath = "loose";
  }
  // providers.${lib.defaultTo "other" cfg.cni.provider};

  plugins = lib.concatMap (network: network.plugins or [ network ]) (
    lib.attrValues cfg.cni.networks
  );
  # A bridge that the host sets up, or that is not the pods' gateway, may lead to other machines.
  isGateway =
    plugin:
    plugin.type or null == "bridge"
    && (plugin.isGateway or false || plugin.isDefaultGateway or false);
  hostInterfaces =
    lib.concatMap lib.attrNames [
      config.networking.bridges
      config.networking.interfaces
      config.networking.vswitches
    ]
    ++ lib.mapAttrsToList (_: netdev: netdev.netdevConfig.Name or "") config.systemd.network.netdevs
    ++ lib.mapAttrsToList (
      _: profile: profile.connection.interface-name or ""
    ) config.networking.networkmanager.ensureProfiles.profiles;
  bridges = lib.subtractLists hostInterfaces (
    map (plugin: plugin.bridge or "cni0") (lib.filter isGateway plugins)
  );
  podInterfaces = lib.unique (provider.podInterfaces ++ bridges);

  tcpPorts = lib.optional cfg.openFirewall (cfg.settings.port or 10250) ++ provider.tcp;
  nodePorts = lib.optional cfg.openNodePorts {
    from = 30000;
    to = 32767;
  };

  fromAnywhere = cfg.clusterNetworks == [ ];
  isIPv6 = lib.hasInfix ":";

  # What NixOS's lists of ports cannot say: a source, or a protocol without ports.
  rules =
    let
      ports =
        source: protocol:
        map (port: {
          inherit source protocol port;
        });
      ipip = source: {
        inherit source;
        protocol = "4";
        port = null;
      };
      ipv4Sources = lib.filter (source: !isIPv6 source) cfg.clusterNetworks;
      # Without IPv6, NixOS makes no chain for ip6tables to add to.
      sources = if config.networking.enableIPv6 then cfg.clusterNetworks else ipv4Sources;
    in
    lib.concatMap (source: ports source "tcp" tcpPorts ++ ports source "udp" provider.udp) sources
    ++ lib.optionals provider.ipip (
      map ipip (if fromAnywhere then [ "0.0.0.0/0" ] else ipv4Sources)
    );

  iptablesRule =
    rule:
    toString (
      [
        (if isIPv6 rule.source then "ip6tables" else "iptables")
        "-w -A nixos-fw -s ${rule.source} -p ${rule.protocol}"
      ]
      ++ lib.optional (rule.port != null) "--dport ${toString rule.port}"
      ++ [ "-j nixos-fw-accept" ]
    );

  nftSource = source: "${if isIPv6 source then "ip6" else "ip"} saddr ${source}";
  nftRule =
    rule:
    if rule.port == null then
      "${nftSource rule.source} meta l4proto ${rule.protocol} accept"
    else
      "${nftSource rule.source} ${rule.protocol} dport ${toString rule.port} accept";

  forwardRules =
    name:
    let
      toPods = ''oifname "${name}" accept'';
    in
    [ ''iifname "${name}" accept'' ]
    ++ map (tunnel: ''iifname "${tunnel}" ${toPods}'') provider.tunnels
    ++ map (source: "${nftSource source} ${toPods}") cfg.clusterNetworks
    ++ lib.optional (fromAnywhere && provider.routed) toPods;

  octet = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
  ipv4 = "(${octet}\\.){3}${octet}(/(3[0-2]|[12]?[0-9]))?";
  # Eight groups, or fewer around one "::". A rule that ip6tables rejects ends NixOS's whole script.
  groups = least: most: "${group}(:${group}){${toString (least - 1)},${toString (most - 1)}}";
  group = "[0-9a-fA-F]{1,4}";
  shortened = map (count: "${groups count count}::(${groups 1 (7 - count)})?") (lib.range 1 6) ++ [
    "::(${groups 1 7})?"
    "${groups 7 7}::"
  ];
  ipv6Address = "(${groups 8 8}|${lib.concatStringsSep "|" shortened})";
  ipv6 = "${ipv6Address}(/(12[0-8]|1[01][0-9]|[1-9]?[0-9]))?";
  network = lib.types.strMatching "${ipv4}|${ipv6}" // {
    description = "IP address or CIDR range";
  };
in
{
  options.services.slipway.kubelet = {
    cni.provider = lib.mkOption {
      type = lib.types.nullOr (lib.types.enum (lib.attrNames providers));
      default = null;
      example = "flannel";
      description = ''
        The cluster's pod network. The firewall then admits its tunnels and agents from other
        nodes, and lets pods reach their own node. It is not installed. With `other`, opening the
        firewall is left to you, but for the bridges of `cni.networks`.
      '';
    };

    clusterNetworks = lib.mkOption {
      type = lib.types.listOf network;
      default = [ ];
      example = [
        "192.0.2.0/24"
        "10.244.0.0/16"
      ];
      description = ''
        The addresses of the cluster's machines and pods. Only they may then reach kubelet's port
        and those of `cni.provider`. With none, anyone may.
      '';
    };

    openFirewall = lib.mkOption {
      type = lib.types.bool;
      default = true;
      description = ''
        Whether to open kubelet's port, through which the API server fetches logs and runs `exec`.
      '';
    };

    openNodePorts = lib.mkOption {
      type = lib.types.bool;
      default = false;
      description = "Whether to open the TCP and UDP ports of NodePort services, 30000 to 32767.";
    };
  };

  config = lib.mkIf cfg.enable {
    networking.firewall = {
      allowedTCPPorts = lib.mkIf fromAnywhere tcpPorts;
      allowedUDPPorts = lib.mkIf fromAnywhere provider.udp;
      allowedTCPPortRanges = nodePorts;
      allowedUDPPortRanges = nodePorts;
      checkReversePath = lib.mkDefault provider.checkReversePath;

      # Not the tunnels: whoever can send to their port can put any packet into them.
      trustedInterfaces =
        if firewall.backend == "nftables" then
          podInterfaces
        else
          map (lib.replaceStrings [ "*" ] [ "+" ]) podInterfaces;

      extraCommands = lib.mkIf (firewall.backend == "iptables" && rules != [ ]) (
        lib.concatLines (map iptablesRule rules)
      );
      extraInputRules = lib.mkIf (rules != [ ]) (lib.concatLines (map nftRule rules));
      extraForwardRules = lib.concatLines (lib.concatMap forwardRules podInterfaces);
    };

    assertions = [
      {
        assertion = firewall.enable && firewall.backend == "firewalld" -> rules == [ ];
        message = ''
          Slipway cannot give firewalld the rules for services.slipway.kubelet.clusterNetworks or
          for Calico. Leave clusterNetworks empty, set services.slipway.kubelet.cni.provider to
          "other", and write them in services.firewalld.zones.
        '';
      }
    ];

    warnings =
      lib.optional (firewall.enable && cfg.cni.provider == null && cfg.cni.networks == { }) ''
        The firewall will keep this node's pods from other nodes, and so from cluster DNS. Set
        services.slipway.kubelet.cni.provider to "flannel", "calico" or "cilium", or to "other" if
        you open the firewall yourself.
      '';
  };
}
