# Sends the cluster's names to cluster DNS and all others upstream, so that no pull waits for a pod.
{
  config,
  lib,
  utils,
  ...
}:
let
  slipway = config.services.slipway;
  cfg = slipway.dns;
  confinement = import ../lib/confinement.nix { inherit lib; };

  systemctl = "${config.systemd.package}/bin/systemctl";

  domains = lib.unique ([ cfg.clusterDomain ] ++ cfg.extraDomains);
  usesDnsmasq = cfg.backend == "dnsmasq";
  usesOpenresolv = cfg.backend != "resolved" && !cfg.guard.enable;

  dnsmasqAddress = "127.0.0.1";
  firstServer = if usesDnsmasq then [ dnsmasqAddress ] else lib.take 1 cfg.clusterDNS;

  upstreamFile = cfg.kubeletResolvConf;
  # Where openresolv says which domains a VPN's servers answer for.
  splitFile = "${dirOf upstreamFile}/split.conf";

  # Not every release that Slipway supports has services.resolved.dnsDelegates.
  delegateFile = "systemd/dns-delegate.d/slipway-cluster.dns-delegate";

  beforeLookups = {
    wants = [ "nss-lookup.target" ];
    before = [ "nss-lookup.target" ];
    startLimitIntervalSec = 0;
  };
in
{
  imports = [
    ./checks.nix
    ./kubelet.nix
    ./options.nix
  ];

  config = lib.mkIf cfg.enable (
    lib.mkMerge [
      { networking.nameservers = lib.mkIf (cfg.upstreams != [ ]) cfg.upstreams; }

      (lib.mkIf (cfg.backend == "resolved") {
        # Not the global DNS= and Domains=: that scope is a default route, and would get every name.
        environment.etc.${delegateFile}.text = lib.generators.toINI { } {
          Delegate = {
            DNS = toString cfg.clusterDNS;
            Domains = toString (map (domain: "~${domain}") domains);
            DefaultRoute = false;
          };
        };
        systemd.services.systemd-resolved.reloadTriggers = [
          config.environment.etc.${delegateFile}.source
        ];
      })

      (lib.mkIf (cfg.backend != "resolved") {
        systemd.tmpfiles.settings.slipway-dns.${dirOf upstreamFile}.d.mode = "0755";
      })

      (lib.mkIf usesDnsmasq {
        services.dnsmasq = {
          enable = true;
          alwaysKeepRunning = lib.mkDefault true;
          # That would drop the upstreams from resolv.conf, and offer dnsmasq to Tailscale as its
          # upstream.
          resolveLocalQueries = false;
          settings = {
            listen-address = [ dnsmasqAddress ];
            bind-interfaces = lib.mkDefault true;
            server = lib.concatMap (
              domain: map (address: "/${domain}/${address}") cfg.clusterDNS
            ) domains;
            resolv-file = [ upstreamFile ];
            servers-file = lib.mkIf usesOpenresolv splitFile;
            # As glibc does. Otherwise the provider could answer before a VPN's server that is
            # listed first.
            strict-order = lib.mkDefault true;
            # A question asked before the Service's rules exist leaves a connection-tracking entry
            # that bypasses them, and retries from the same port would keep it alive for good. With
            # this many, each port rests for longer than an entry's 30 s.
            port-limit = lib.mkDefault 20;
            clear-on-reload = lib.mkDefault true;
            # A Service is found as soon as it exists.
            no-negcache = lib.mkDefault true;
          };
        };
        systemd.services.dnsmasq = beforeLookups // {
          after = [
            "resolvconf.service"
            "slipway-dns-guard.service"
          ];
          stopIfChanged = false;
          serviceConfig.RestartSec = lib.mkDefault 1;
        };
      })

      (lib.mkIf usesOpenresolv {
        networking.resolvconf = {
          extraOptions = [ "timeout:${toString cfg.timeout}" ];
          # dhcpcd has no privileges, and may write only these.
          subscriberFiles = [ upstreamFile ] ++ lib.optional usesDnsmasq splitFile;
          # Unlike name_servers, prepend_nameservers reaches only /etc/resolv.conf. The blacklists
          # keep a lease or a VPN from making cluster DNS an upstream, or from claiming the
          # cluster's domains.
          extraConfig = lib.toShellVars (
            {
              prepend_nameservers = toString firstServer;
              resolv_conf_local_only = "NO";
              name_server_blacklist = toString cfg.clusterDNS;
              dnsmasq_resolv = upstreamFile;
            }
            // lib.optionalAttrs usesDnsmasq {
              domain_blacklist = toString (domains ++ map (domain: "*.${domain}") domains);
              dnsmasq_conf = splitFile;
              dnsmasq_restart = "true";
            }
          )
          + "\n";
        };
      })

      # NixOS's openresolv can neither restart dnsmasq nor reach it over D-Bus.
      (lib.mkIf (usesOpenresolv && usesDnsmasq) {
        systemd.paths.slipway-dns-split = {
          description = "Changes to split DNS";
          wantedBy = [ "paths.target" ];
          pathConfig.PathChanged = splitFile;
        };
        systemd.services.slipway-dns-split = {
          description = "Split DNS for dnsmasq";
          startLimitIntervalSec = 0;
          serviceConfig = confinement.offline // {
            Type = "oneshot";
            ExecStart = "${systemctl} --no-block try-reload-or-restart dnsmasq.service";
          };
        };
      })

      (lib.mkIf cfg.guard.enable {
        systemd.services.slipway-dns-guard = beforeLookups // {
          description = "Guard of resolv.conf";
          wantedBy = [ "multi-user.target" ];
          stopIfChanged = false;
          serviceConfig = confinement.offline // {
            Type = "notify";
            ExecStart = utils.escapeSystemdExecArgs (
              [
                (lib.getExe' slipway.package "slipway")
                "dns"
                "guard"
                "--file=${cfg.guard.file}"
                "--upstream-file=${upstreamFile}"
              ]
              ++ map (address: "--nameserver=${address}") firstServer
              ++ map (address: "--ignore=${address}") cfg.clusterDNS
              ++ map (address: "--fallback=${address}") (lib.unique config.networking.nameservers)
            );
            Restart = "always";
            RestartSec = 1;
            # The file may belong to the agent's user, and may become a link to anywhere in /etc,
            # /run or /var.
            CapabilityBoundingSet = "CAP_DAC_OVERRIDE CAP_LEASE";
            ProtectSystem = true;
            ProtectHome = true;
          };
        };
      })
    ]
  );
}
