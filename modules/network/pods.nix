# Keeps the host's network managers away from the interfaces and routes of pods and CNI plugins.
{ config, lib, ... }:
let
  inherit (config) networking;
  inherit (config.services) slipway;

  # How the names of those interfaces begin.
  prefixes = [
    "antrea-"
    "bwp" # The bandwidth plugin.
    "cali"
    "cilium_"
    "cni"
    "datapath" # Weave.
    "flannel"
    "genev_sys_"
    "kube-" # kube-proxy's IPVS mode, and kube-router.
    "lxc" # Cilium.
    "nodelocaldns"
    "ovn"
    "tunl"
    "veth"
    "vxlan-v6.calico"
    "vxlan.calico"
    "vxlan_sys_"
    "weave"
    "wg-v6.cali"
    "wireguard.cali"
  ];

  networkFile = "05-slipway-pods";

  # What the configuration asks a manager to set up stays that manager's, whatever its name.
  # A name may end in a star.
  configured = lib.filter (name: builtins.match "[[:alnum:]_.-]+\\*?" name != null) (
    lib.attrNames networking.interfaces
    ++ lib.defaultTo [ ] networking.dhcpcd.allowInterfaces
    ++ lib.concatMap (network: lib.splitString " " (toString (network.matchConfig.Name or ""))) (
      lib.attrValues (removeAttrs config.systemd.network.networks [ networkFile ])
    )
    ++ lib.mapAttrsToList (
      _: profile: profile.connection.interface-name or ""
    ) networking.networkmanager.ensureProfiles.profiles
  );
  configuredWith = prefix: lib.unique (lib.filter (lib.hasPrefix prefix) configured);

  # Shell patterns for every name with a prefix but the configured ones, since neither dhcpcd nor
  # networkd has exceptions. For "veth" but "veth0": veth, veth[!0]* and veth0?*.
  patternsFor =
    prefix:
    let
      rests = map (lib.removePrefix prefix) (configuredWith prefix);
      next = lib.unique (map (lib.substring 0 1) (lib.remove "" rests));
      # Only at the end of a set does a dash stand for itself.
      set = lib.concatStrings (lib.remove "-" next ++ lib.optional (lib.elem "-" next) "-");
    in
    if rests == [ ] then
      [ "${prefix}*" ]
    else if lib.elem "*" rests then
      [ ]
    else
      lib.optional (!lib.elem "" rests) prefix
      ++ [ (if next == [ ] then "${prefix}?*" else "${prefix}[!${set}]*") ]
      ++ lib.concatMap (character: patternsFor (prefix + character)) next;
  patterns = lib.concatMap patternsFor prefixes;
in
{
  config = lib.mkIf (slipway.kubelet.enable || slipway.scuttle.enable) {
    networking.dhcpcd.denyInterfaces = patterns;

    systemd.network = {
      # The first file that matches wins, and a later one may match all of Type=ether.
      networks.${networkFile} = {
        matchConfig.Name = toString patterns;
        linkConfig.Unmanaged = true;
      };
      # Otherwise networkd removes a CNI plugin's routes and rules when it configures the uplink.
      config.networkConfig = {
        ManageForeignNextHops = lib.mkDefault false;
        ManageForeignRoutes = lib.mkDefault false;
        ManageForeignRoutingPolicyRules = lib.mkDefault false;
      };
    };

    # Not its option `unmanaged`, which also decides who runs wpa_supplicant.
    networking.networkmanager.settings.device-slipway-pods = {
      match-device = lib.concatStringsSep "," (
        map (prefix: "interface-name:${prefix}*") prefixes
        ++ map (name: "except:interface-name:${name}") (lib.concatMap configuredWith prefixes)
      );
      managed = false;
    };

    # At this priority it adds to the option's default.
    services.connman.networkInterfaceBlacklist = lib.mkOptionDefault (
      lib.filter (prefix: configuredWith prefix == [ ]) prefixes
    );
  };
}
