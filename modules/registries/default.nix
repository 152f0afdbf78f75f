# A hosts.toml for each registry. containerd reads them at each pull, so a change restarts nothing.
{
  config,
  lib,
  pkgs,
  utils,
  ...
}:
let
  slipway = config.services.slipway;
  cfg = slipway.containerd;
  cri = config.virtualisation.containerd.settings.plugins."io.containerd.grpc.v1.cri";
  confinement = import ../lib/confinement.nix { inherit lib; };

  hostsDir = "containerd/certs.d";
  lastImports = "containerd/slipway.d";
  planFile = "slipway/registry-auth.json";
  runtimeDir = "slipway-registries";

  # JSON's strings, lists and booleans are TOML's too.
  toLines =
    settings:
    lib.concatStrings (
      lib.mapAttrsToList (key: value: "${key} = ${builtins.toJSON value}\n") (
        lib.filterAttrs (_: value: value != null) settings
      )
    );

  endpoint = heading: server: {
    inherit (server) credentialsFile;
    text =
      heading
      + toLines {
        ca = server.caFile;
        capabilities = server.capabilities or null;
        client = lib.mapNullable (cert: [
          [
            cert
            server.keyFile
          ]
        ]) server.certFile;
        dial_timeout = lib.mapNullable (seconds: "${toString seconds}s") server.dialTimeout;
        override_path = if server.overridePath then true else null;
      };
  };

  # containerd tries the tables in the file's order, which a Nix attribute set would not keep.
  endpoints = lib.mapAttrs (
    _: registry:
    [ (endpoint (toLines { server = registry.url; }) registry) ]
    ++ map (mirror: endpoint "\n[host.${builtins.toJSON mirror.url}]\n" mirror) registry.mirrors
  ) cfg.registries;

  secretsOf = parts: lib.remove null (lib.catAttrs "credentialsFile" parts);
  withSecrets = lib.filterAttrs (_: parts: secretsOf parts != [ ]) endpoints;

  hostsFile =
    name: parts:
    lib.nameValuePair "${hostsDir}/${name}/hosts.toml" (
      if withSecrets ? ${name} then
        { source = "/run/${runtimeDir}/${name}.hosts.toml"; }
      else
        { text = lib.concatStrings (lib.catAttrs "text" parts); }
    );
in
{
  imports = [
    ./checks.nix
    ./options.nix
  ];

  config = lib.mkIf (cfg.enable || cfg.registries != { }) {
    # These do not depend on the registries, so that not even the first one restarts containerd.
    virtualisation.containerd.settings = {
      # Patterns, because containerd fails on a named file that is absent.
      imports = [
        "/etc/containerd/conf.d/*.toml"
        "/etc/${lastImports}/*.toml"
      ];
      # One folder: CRI takes containerd's own default, two with a colon between, for one that is
      # absent.
      plugins."io.containerd.grpc.v1.cri".registry.config_path = lib.mkDefault "/etc/${hostsDir}";
    };

    environment.etc = lib.mapAttrs' hostsFile endpoints // {
      # A drop-in made from `containerd config dump` has containerd's defaults for these, and the
      # last import wins. Before containerd 2, an import would replace the plugin's whole table.
      "${lastImports}/images.toml" = lib.mkIf (lib.versionAtLeast pkgs.containerd.version "2") {
        text = ''
          version = 2

          [plugins."io.containerd.grpc.v1.cri"]
        ''
        + toLines {
          "registry.config_path" = cri.registry.config_path;
          sandbox_image = cri.sandbox_image or null;
        };
      };

      ${planFile} = lib.mkIf (withSecrets != { }) {
        text = builtins.toJSON {
          version = 1;
          registries = withSecrets;
        };
      };
    };

    # It does not remain active, so every deploy runs it again.
    systemd.services.slipway-registry-auth = lib.mkIf (withSecrets != { }) {
      description = "Registry credentials for containerd";
      wantedBy = [ "multi-user.target" ];
      before = [ "containerd.service" ];
      startLimitIntervalSec = 0;
      serviceConfig = confinement.offline // {
        Type = "oneshot";
        ExecStart = utils.escapeSystemdExecArgs [
          (lib.getExe' slipway.package "slipway")
          "dns"
          "registry-auth"
          "--plan=/etc/${planFile}"
          "--dir=/run/${runtimeDir}"
        ];
        TimeoutStartSec = 60;
        # Until it has run, containerd knows neither the mirrors nor the CAs of these registries.
        Restart = "on-abnormal";
        RestartSec = 5;
        RuntimeDirectory = runtimeDir;
        RuntimeDirectoryMode = "0700";
        RuntimeDirectoryPreserve = true;
        CapabilityBoundingSet = "CAP_DAC_READ_SEARCH";
      };
    };

    # Secrets are rotated, and some tools deliver them only after the boot.
    systemd.paths.slipway-registry-auth = lib.mkIf (withSecrets != { }) {
      description = "Changes to registry credentials";
      wantedBy = [ "paths.target" ];
      pathConfig.PathChanged = map (lib.replaceString "%" "%%") (
        lib.unique (lib.concatMap secretsOf (lib.attrValues withSecrets))
      );
    };
  };
}
