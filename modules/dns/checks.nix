# Configurations in which a node would wait for cluster DNS, and cluster DNS for the node.
{ config, lib, ... }:
let
  slipway = config.services.slipway;
  cfg = slipway.dns;
  inherit (config) networking;
  inherit (config.services) kubernetes resolved;
  rancher = import ../lib/rancher.nix { inherit config lib; };

  words =
    value:
    lib.filter (word: lib.isString word && word != "") (builtins.split "[ \t\r]+" (toString value));

  # resolved's own spelling can add a port, an interface and a name.
  isCluster = server: lib.elem (lib.head (builtins.split "[%#]|:53$" server)) cfg.clusterDNS;
  isLocal = server: builtins.match "127\\..*|0\\.0\\.0\\.0|[0:]*:0*1?" server != null;

  fixedText = config.environment.etc."resolv.conf".text or null;
  fixedServers = lib.concatMap (
    line: lib.optionals (lib.take 1 (words line) == [ "nameserver" ]) (lib.sublist 1 1 (words line))
  ) (lib.splitString "\n" fixedText);

  declared =
    if fixedText != null then
      fixedServers
    else if resolved.enable then
      words resolved.settings.Resolve.DNS
    else
      networking.nameservers;

  networkdHasServers =
    network:
    network.dns != [ ]
    || network.networkConfig ? DNS
    || !lib.elem (network.networkConfig.DHCP or network.DHCP) [
      null
      "no"
      false
    ];
  learnsServers =
    fixedText == null
    && (
      networking.useDHCP
      || lib.any (interface: interface.useDHCP == true) (lib.attrValues networking.interfaces)
      || lib.any networkdHasServers (lib.attrValues config.systemd.network.networks)
      || networking.networkmanager.enable
      || config.services.connman.enable
      || config.services.cloud-init.network.enable
      || (cfg.enable && cfg.guard.enable)
    );
  clusterDNSAlone = !learnsServers && lib.all isCluster declared && (cfg.enable || declared != [ ]);

  kubeletFile =
    if slipway.kubelet.enable then
      slipway.kubelet.settings.resolvConf or "/etc/resolv.conf"
    else if kubernetes.kubelet.enable then
      kubernetes.kubelet.extraConfig.resolvConf or "/etc/resolv.conf"
    else if rancher != null then
      rancher.setting "resolv-conf"
    else
      cfg.kubeletResolvConf;

  # The servers that we can see in a file. resolved's stub and dnsmasq stand before the declared
  # ones.
  serversIn =
    file:
    if
      resolved.enable
      && (file == "/etc/resolv.conf" || file == "/run/systemd/resolve/stub-resolv.conf")
    then
      [ "127.0.0.53" ]
    else if file == "/etc/resolv.conf" && cfg.enable then
      if cfg.backend == "plain" then cfg.clusterDNS else [ "127.0.0.1" ]
    else if file == "/etc/resolv.conf" || file == cfg.kubeletResolvConf then
      lib.optional (!cfg.enable && networking.resolvconf.useLocalResolver) "127.0.0.1" ++ declared
    else
      [ ];
  looping = lib.filter (server: isLocal server || isCluster server) (serversIn kubeletFile);

  hostOf = url: lib.toLower (lib.head (lib.tail (builtins.match "([a-z]+://)?([^/:]*).*" url)));
  isClusterName =
    url:
    lib.any (domain: lib.hasSuffix ".${domain}" ".${lib.removeSuffix "." (hostOf url)}") (
      [ cfg.clusterDomain ] ++ cfg.extraDomains
    )
    && !lib.elem (hostOf url) (lib.concatLists (lib.attrValues networking.hosts));

  # Where containerd would look for an image. A tag needs a server that resolves it.
  sourcesOf =
    image:
    let
      named = builtins.match "(localhost|[^/]*[.:][^/]*)/.*" image;
      name = if named == null then "docker.io" else lib.head named;
      inherit (slipway.containerd) registries;
      registry = registries.${name} or registries._default or { };
      needed = [ "pull" ] ++ lib.optional (!lib.hasInfix "@" image) "resolve";
      serves = mirror: lib.subtractLists mirror.capabilities needed == [ ];
    in
    map (mirror: mirror.url) (lib.filter serves (registry.mirrors or [ ]))
    ++ [ (lib.defaultTo name (registry.url or null)) ];

  pauseImage =
    config.virtualisation.containerd.settings.plugins."io.containerd.grpc.v1.cri".sandbox_image
      or null;
  isPreloaded = image: slipway.containerd.enable && slipway.containerd.images ? ${image};
  bootstrapImages = lib.unique (
    lib.optional (pauseImage != null) pauseImage ++ cfg.bootstrapImages
  );

  deadlocks = [
    {
      assertion = !clusterDNSAlone;
      message = ''
        Cluster DNS is this machine's only resolver, so a fresh node deadlocks: pulling an image
        needs a name resolved, which needs CoreDNS, which needs its image pulled. Use
        services.slipway.dns, and give it DHCP or services.slipway.dns.upstreams.
      '';
    }
    {
      assertion = clusterDNSAlone || looping == [ ];
      message = ''
        kubelet's resolv.conf, ${kubeletFile}, would list ${toString looping}, which makes a loop:
        CoreDNS forwards to that address, which in its pod leads back to CoreDNS. Set
        services.slipway.dns.enable, leave kubelet's resolvConf unset, and keep loopback and cluster
        addresses out of services.slipway.dns.upstreams and networking.nameservers.
      '';
    }
    {
      assertion = slipway.kubelet.enable -> !isClusterName (toString slipway.kubelet.server);
      message = ''
        services.slipway.kubelet.server is a cluster name, so a fresh node deadlocks: kubelet needs
        the name resolved, which needs the cluster's network, which needs kubelet. Use an address or
        an outside name.
      '';
    }
  ]
  ++ map (image: {
    assertion = isPreloaded image || !lib.all isClusterName (sourcesOf image);
    message = ''
      The image ${image} lives only behind a cluster name, so a fresh node deadlocks: pulling it
      needs cluster DNS, which needs pods, which need this image. Preload it with
      services.slipway.containerd.images, or give its registry a mirror outside the cluster.
    '';
  }) bootstrapImages;

  needs = [
    {
      assertion = cfg.clusterDNS != [ ];
      message = ''
        Slipway cannot tell the address of cluster DNS. Set
        services.slipway.kubelet.settings.clusterDNS, or, beside another kubelet,
        services.slipway.dns.clusterDNS.
      '';
    }
    {
      assertion = resolved.enable == (cfg.backend == "resolved");
      message = ''
        services.slipway.dns.backend must be "resolved" exactly where systemd-resolved runs, but it
        is "${cfg.backend}". Remove that setting, or change services.resolved.enable.
      '';
    }
    {
      assertion =
        cfg.backend == "resolved" -> lib.versionAtLeast config.systemd.package.version "258";
      message = ''
        systemd-resolved ignores DNS delegates before systemd 258. Use a newer one, or set
        services.resolved.enable = false to get dnsmasq.
      '';
    }
    {
      assertion = cfg.guard.enable -> cfg.backend != "resolved";
      message = ''
        systemd-resolved owns resolv.conf here, so the guard has nothing to guard. Turn off
        services.slipway.dns.guard.enable or services.resolved.enable.
      '';
    }
    {
      assertion = resolved.enable || cfg.guard.enable || networking.resolvconf.enable;
      message = ''
        Slipway cannot put its resolver into resolv.conf. Set networking.resolvconf.enable, or, if a
        provider's agent writes that file, services.slipway.dns.guard.enable.
      '';
    }
    {
      assertion = !lib.elem "rotate" networking.resolvconf.extraOptions;
      message = ''
        With "rotate", some lookups of cluster names would go upstream and fail. Take it out of
        networking.resolvconf.extraOptions.
      '';
    }
  ];
in
{
  assertions =
    lib.optionals (cfg.enable || slipway.kubelet.enable) deadlocks
    ++ lib.optionals cfg.enable needs;
}
