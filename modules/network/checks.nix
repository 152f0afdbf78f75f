# Settings of NixOS with which a node is Ready, and its pods have no network.
{ config, lib, ... }:
let
  inherit (config.services) kubernetes slipway;
  inherit (config.networking) firewall nftables;
  commandLine = import ../lib/command-line.nix { inherit lib; };
  fileSystems = import ../lib/file-systems.nix { inherit config lib; };
  nodeAddresses = import ./node-addresses.nix { inherit config lib; };
  rancher = import ../lib/rancher.nix { inherit config lib; };
  own = slipway.kubelet;

  valuesOf =
    key: value:
    if lib.isAttrs value then
      lib.optional (value ? ${key}) value.${key} ++ valuesOf key (lib.attrValues value)
    else
      lib.optionals (lib.isList value) (lib.concatMap (valuesOf key) value);
  inNetworks = key: valuesOf key own.cni.networks;

  # Slipway's kubelet writes such rules itself, where it knows the pod network.
  podWord = "cni[0-9*]+|cali\\*|cilium.+|lxc\\*|kube-.+|10\\.(42|244)\\..+";
  forwardsPods =
    lib.hasInfix "# pods" firewall.extraForwardRules
    || lib.any (word: builtins.match podWord word != null || lib.elem word (inNetworks "bridge")) (
      commandLine.words (lib.replaceStrings [ "," ] [ " " ] firewall.extraForwardRules)
    );

  hasOwnFlannel = rancher.name or null == "k3s" && rancher.setting "flannel-backend" != "none";

  # The folders of /etc that a pod network's agent, k3s or RKE2 writes to.
  written =
    lib.optional (
      if own.enable then
        own.cni.provider != null || own.cni.networks == { }
      else
        !kubernetes.kubelet.enable && !hasOwnFlannel
    ) "/etc/cni/net.d"
    ++ lib.optional (rancher != null) "/etc/rancher";
  isMounted =
    folder:
    lib.any (point: lib.hasPrefix "/etc/" point && fileSystems.isWithin point folder) (
      lib.catAttrs "mountPoint" (lib.attrValues config.fileSystems)
      ++ lib.catAttrs "where" config.systemd.mounts
    );
  inherit (config.system.etc) overlay;
  readOnly = lib.optionals (overlay.enable && !overlay.mutable) (
    lib.filter (folder: !isMounted folder) written
  );

  networkdRemoves = lib.filter (
    key:
    !lib.elem config.systemd.network.config.networkConfig.${key} [
      false
      "no"
      "false"
    ]
  ) (map (what: "ManageForeign${what}") [ "NextHops" "Routes" "RoutingPolicyRules" ]);

  # k3s and RKE2 turn forwarding on by themselves.
  addresses =
    lib.optionals own.enable (
      inNetworks "subnet" ++ own.clusterNetworks ++ own.settings.clusterDNS or [ ]
    )
    ++ lib.optional kubernetes.kubelet.enable kubernetes.clusterCidr
    ++ lib.optionals (rancher == null) nodeAddresses;
  hasIPv6 = lib.any (address: lib.hasInfix ":" (toString address)) addresses;
  decidesOnForwarding =
    config.boot.kernel.sysctl."net.ipv6.conf.all.forwarding" or null != null
    || config.systemd.network.config.networkConfig ? IPv6Forwarding;
in
{
  config = lib.mkIf (own.enable || slipway.scuttle.enable) {
    warnings =
      lib.optional (firewall.enable && firewall.filterForward && !forwardsPods) ''
        networking.firewall.filterForward will drop all traffic of this node's pods. Accept it in
        networking.firewall.extraForwardRules, for flannel with `iifname "cni0" accept` and
        `oifname "cni0" accept`. Rules for another network end this warning if they say `# pods`.
      ''
      ++ lib.optional (nftables.enable && nftables.flushRuleset) ''
        Each reload of nftables will wipe the rules of kube-proxy and of the pod network. Set
        networking.nftables.flushRuleset = false.
      ''
      ++ lib.optional (readOnly != [ ]) ''
        /etc is immutable, but no pod can start unless ${lib.concatStringsSep " and " readOnly}
        can be written to. Set system.etc.overlay.mutable = true, or mount a folder there with
        fileSystems, over a file of environment.etc that makes the mount point.
      ''
      ++ lib.optional (config.systemd.network.enable && networkdRemoves != [ ]) ''
        systemd-networkd will remove the pod network's routes or rules whenever it restarts. Remove
        ${toString networkdRemoves} from systemd.network.config.networkConfig.
      ''
      ++ lib.optional (hasIPv6 && !decidesOnForwarding) ''
        This node's cluster has IPv6, but the kernel will not forward it to pods. Set
        boot.kernel.sysctl."net.ipv6.conf.all.forwarding" = 1. If the kernel learns the default
        route from router advertisements, also set accept_ra = 2 for that interface.
      '';
  };
}
