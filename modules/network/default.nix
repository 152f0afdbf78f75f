# slipway-network.target starts after the units that carry the network and before the runtime, so
# that they stop after it. network-online.target does not do that: a static address without the
# default gateway, most tunnels and most routing daemons are not ordered before it.
{ config, lib, ... }:
let
  slipway = config.services.slipway;
  cfg = slipway.scuttle;
  slipwayTypes = import ../lib/types.nix { inherit lib; };
  order = import ../lib/unit-order.nix { inherit config lib; };

  # A unit that a target wants, but that starts after it, only uses the network.
  makes =
    unit: target:
    lib.elem target (order.before unit ++ unit.wantedBy ++ unit.requiredBy)
    && !lib.elem target (order.after unit);

  declaresNetwork =
    unit:
    lib.elem "networking-scripted.target" unit.partOf
    || lib.elem "network-pre.target" (order.after unit)
    || lib.any (makes unit) [
      "network.target"
      "network-online.target"
    ];

  # Patterns for the services whose modules declare nothing of the kind, or leave it to a package.
  undeclared = {
    links = [
      "connman(-vpn)?"
      "iwd"
      "ModemManager"
      "NetworkManager"
      "ovs-vswitchd"
      "ovsdb"
      "systemd-networkd"
    ];
    tunnels = [
      "cjdns"
      "clatd"
      "cloudflare-warp"
      "easytier-.+"
      "firezone-headless-client"
      "gvpe"
      "iodine-.+"
      "ipsec"
      "ivpn-service"
      "jool(-.+)?"
      "logmein-hamachi"
      "mullvad-daemon"
      "mycelium"
      "nebula@.+"
      "netclient"
      "openconnect-.+"
      "openvpn-.+"
      "rosenpass"
      "strongswan(-swanctl)?"
      "tailscaled"
      "tayga"
      "tinc\\..+"
      "twingate"
      "wg-quick-.+"
      "wgautomesh"
      "wireguard-.+"
      "wstunnel-client-.+"
      "xl2tpd"
      "zerotierone"
    ]
    ++ lib.mapAttrsToList (
      _: client: lib.escapeRegex client.service.name
    ) config.services.netbird.clients;
    routing = [
      "babeld"
      "bird"
      "gobgpd"
      "keepalived"
      "ucarp"
    ];
    proxies = [
      "autossh-.+"
      "haproxy"
      "stunnel"
    ];
    resolvers = [
      "bind"
      "coredns"
      "dnscrypt-proxy"
      "dnsmasq"
      "pdns-recursor"
      "stubby"
      "systemd-resolved"
      "unbound"
    ];
  };
  undeclaredPattern = "(${lib.concatStringsSep "|" (lib.flatten (lib.attrValues undeclared))})";

  carriesNetwork =
    unit:
    lib.hasSuffix ".service" unit.name
    && !lib.hasSuffix "@.service" unit.name
    && (declaresNetwork unit || builtins.match "${undeclaredPattern}\\.service" unit.name != null);

  runtime = lib.unique (
    lib.optional (cfg.criService != null) cfg.criService
    ++ lib.optional slipway.containerd.enable "containerd.service"
  );

  # To wait for a unit that waits for one of these would make a cycle.
  later = runtime ++ [
    cfg.kubeletService
    "default.target"
    "graphical.target"
    "multi-user.target"
    "scuttle-clear-pods.service"
    "scuttle.service"
    "slipway-network.target"
  ];

  isLater =
    name:
    lib.elem name later
    || lib.any (unit: lib.elem unit.key later) (
      order.predecessors {
        inherit name;
        until = later;
      }
    );

  found = lib.filterAttrs (_: unit: carriesNetwork unit && !isLater unit.name) order.units;

  misnamed = lib.filter (name: !slipwayTypes.unit.check name) (lib.attrNames cfg.networkUnits);
  given = lib.mapAttrs' (name: lib.nameValuePair (slipwayTypes.unitName name)) (
    removeAttrs cfg.networkUnits misnamed
  );

  chosen = lib.mapAttrs (_: _: true) found // given;
in
{
  imports = [
    ./address.nix
    ./checks.nix
    ./pods.nix
  ];

  options.services.slipway.scuttle.networkUnits = lib.mkOption {
    type = lib.types.attrsOf lib.types.bool;
    default = { };
    example = {
      "my-tunnel.service" = true;
      "openvpn-office.service" = false;
    };
    description = ''
      Units to add to those that carry the network, or with `false` to drop from them. They start
      before the container runtime and stop after it, but naming one does not start it. Slipway
      finds those of NixOS's own modules: `systemctl cat slipway-network.target` lists them.
    '';
  };

  config = lib.mkIf (cfg.enable || slipway.containerd.enable) {
    # The order is written here and not in the runtime's unit, which a deploy would restart for it.
    systemd.targets.slipway-network = {
      description = "Network of the Kubernetes node";
      # Only an active unit passes an order on.
      wantedBy = [ "multi-user.target" ];
      after = [ "network.target" ] ++ lib.attrNames (lib.filterAttrs (_: wanted: wanted) chosen);
      before = runtime;
    };

    assertions = lib.singleton {
      assertion = misnamed == [ ];
      message = ''
        services.slipway.scuttle.networkUnits has ${builtins.toJSON misnamed}, which systemd does
        not take as unit names. Name each unit by itself, as in "my-tunnel.service".
      '';
    };
  };
}
