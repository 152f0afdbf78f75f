# Settings that containerd would ignore with at most a line in its log, or that would stop its CRI
# plugin.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  cfg = config.services.slipway.containerd;
  inherit (config.virtualisation.containerd) settings;
  inherit (pkgs.containerd) version;

  old = "io.containerd.grpc.v1.cri";
  images = "io.containerd.cri.v1.images";
  runtime = "io.containerd.cri.v1.runtime";
  cri = settings.plugins.${old};

  since = lib.versionAtLeast version;
  has = path: lib.hasAttrByPath path settings.plugins;
  show = path: lib.showAttrPath ([ "plugins" ] ++ path);
  key = plugin: path: [ plugin ] ++ lib.splitString "." path;
  registriesOption = "services.slipway.containerd.registries";

  # Slipway and NixOS both write the old table, so the whole file must be of a version that has it.
  readsOldTable = settings.version or 2 == 2 || (settings.version == 3 && since "2.3");

  ignored = condition: path: remedy: {
    assertion = !(condition && has path);
    message = ''
      containerd ${version} would not use ${show path} in virtualisation.containerd.settings.
      Use ${if lib.isList remedy then show remedy else remedy}.
    '';
  };
  always = ignored true;

  registryKeys = [
    "auths"
    "config_path"
    "configs"
    "headers"
    "mirrors"
  ];
  # Settings of the image service that the old table never had, and that migration therefore drops.
  newImageKeys = [
    "concurrent_layer_fetch_buffer"
    "runtime_platforms"
    "use_local_image_pull"
  ];

  ignoredKeys = [
    (always [ "cri" ] [ old ])
    (always [ "io" ] "${show [ old ]}, with the quotes")
    (always (key old "config_path") (key old "registry.config_path"))
    (always (key old "containerd.registry") (key old "registry"))
    (always (key old "snapshotter") (key old "containerd.snapshotter"))
    (always (key old "pinned_images") (key old "sandbox_image"))
    (always (key old "systemd_cgroup") (key old "containerd.runtimes.runc.options.SystemdCgroup"))
    (always (key old "containerd.default_runtime") (key old "containerd.default_runtime_name"))
    (always (key old "cni.bin_dirs") "${show (key old "cni.bin_dir")}, of which migration makes it")
    (always (key "io.containerd.transfer.v1.local" "config_path") (key old "registry.config_path"))
    (always (key runtime "registry") (key old "registry"))
    (always (key images "sandbox_image") (key old "sandbox_image"))
    (ignored (!since "2") [ images ] [ old ])
    (ignored (!since "2") [ runtime ] [ old ])
    # Migration replaces these with the old table's.
    (ignored (since "2") (key images "registry")
      "${show (key old "registry")}, or ${registriesOption}"
    )
    (ignored (since "2" && cri ? sandbox_image) (key images "pinned_images.sandbox") (
      key old "sandbox_image"
    ))
    (ignored (since "2") (key runtime "cni.bin_dirs") (key old "cni.bin_dir"))
    (ignored (since "2" && has (key old "containerd.runtimes")) (key runtime "containerd.runtimes")
      "${show (key old "containerd.runtimes")}: these runtimes would take the place of all those"
    )
  ]
  ++ map (name: always (key old name) (key images name)) newImageKeys
  ++ map (
    name:
    always (
      key old "registry" ++ [ name ]
    ) "${registriesOption}, or one of ${toString registryKeys} there"
  ) (lib.subtractLists registryKeys (lib.attrNames cri.registry))
  ++ map (
    name:
    always (
      key old "registry.configs"
      ++ [
        name
        "tls"
      ]
    ) "caFile, certFile and keyFile of ${registriesOption}.\"${name}\""
  ) (lib.attrNames (cri.registry.configs or { }));

  defaultRuntime = cri.containerd.default_runtime_name or "runc";

  pairs = [
    {
      assertion = readsOldTable;
      message = ''
        With version = ${toString (settings.version or 2)}, containerd ${version} would not use
        ${show [ old ]}, which has the registries and the pause image: it wants them in
        ${show [ images ]}. Leave virtualisation.containerd.settings.version at 2, which containerd
        migrates.
      '';
    }
    {
      assertion = (cri.registry.mirrors or { }) == { };
      message = ''
        containerd's CRI plugin does not start with both registry.mirrors and registry.config_path.
        Move ${show (key old "registry.mirrors")} to ${registriesOption}.<name>.mirrors.
      '';
    }
    {
      assertion =
        if cfg.registries == { } then
          !lib.hasInfix ":" cri.registry.config_path
        else
          cri.registry.config_path == "/etc/containerd/certs.d";
      message = ''
        containerd would find no registry settings in "${cri.registry.config_path}": CRI pulls read
        one folder, and Slipway writes /etc/containerd/certs.d. Remove
        ${show (key old "registry.config_path")}.
      '';
    }
    {
      assertion = defaultRuntime == "runc" || cri.containerd.runtimes or { } ? ${defaultRuntime};
      message = ''
        containerd's CRI plugin does not start while its default runtime, "${defaultRuntime}", is
        undefined, and no pod could then install it. Set default_runtime_name in the drop-in that
        defines the runtime, or define
        ${show (key old "containerd.runtimes" ++ [ defaultRuntime ])}.
      '';
    }
    {
      assertion =
        config.virtualisation.containerd.enable
        && config.virtualisation.containerd.configFile == null;
      message = ''
        ${registriesOption} and Slipway's other settings reach only the containerd of
        virtualisation.containerd.settings. Enable that one, without configFile. k3s has its own
        /etc/rancher/k3s/registries.yaml.
      '';
    }
  ];

  registryChecks =
    name: registry:
    let
      option = "${registriesOption}.\"${name}\"";
      servers = [ registry ] ++ registry.mirrors;
    in
    [
      {
        assertion =
          builtins.match "_default|([A-Za-z0-9][A-Za-z0-9.-]*|[[][0-9a-f:]+])(:[0-9]+)?" name
          != null;
        message = ''
          ${option} would match no image. Name the registry as image names do, like "docker.io" or
          "registry.example.org:5000", and put a scheme or a path in its url.
        '';
      }
      {
        assertion = lib.allUnique (lib.catAttrs "url" registry.mirrors);
        message = ''
          ${option} lists a mirror twice, and containerd would ignore the whole file. List each
          once.
        '';
      }
      {
        assertion = lib.all (server: (server.certFile == null) == (server.keyFile == null)) servers;
        message = ''
          ${option} has only half of a client certificate. Set both certFile and keyFile.
        '';
      }
      {
        assertion = name == "_default" -> registry.url != null || registry.credentialsFile == null;
        message = ''
          ${option} would send its credentials to every registry. Give them to a mirror, or set its
          url.
        '';
      }
    ];
in
{
  config = lib.mkIf (cfg.enable || cfg.registries != { }) {
    assertions =
      ignoredKeys ++ pairs ++ lib.concatLists (lib.mapAttrsToList registryChecks cfg.registries);

    warnings = lib.optional (!since "2.3") ''
      containerd ${version} can lose settings when a drop-in in /etc/containerd/conf.d configures
      CRI: before 2.0 always, and before 2.3 unless the drop-in has version = 2. Use containerd 2.3
      or newer.
    '';
  };
}
