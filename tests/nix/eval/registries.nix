{ lib, pkgs, ... }:
let
  old = "io.containerd.grpc.v1.cri";
  images = "io.containerd.cri.v1.images";
  runtime = "io.containerd.cri.v1.runtime";

  containerd = module: {
    imports = [ module ];
    services.slipway.containerd.enable = true;
  };
  registries = value: containerd { services.slipway.containerd.registries = value; };
  plugins = value: containerd { virtualisation.containerd.settings.plugins = value; };
  withVersion = version: module: {
    imports = [ module ];
    _module.args.pkgs = lib.mkForce (
      pkgs
      // {
        containerd = pkgs.containerd // {
          inherit version;
        };
      }
    );
  };
  configVersion =
    version: containerd { virtualisation.containerd.settings.version = lib.mkForce version; };
  refused = text: module: {
    inherit module;
    refused = text;
  };

  hostsFile = config: name: config.environment.etc."containerd/certs.d/${name}/hosts.toml";
in
{
  "mirrors keep their order, and paths stay text" = {
    module = registries {
      "docker.io".mirrors = [
        "https://z.example.org"
        {
          url = "http://a.example.org/v2/hub";
          overridePath = true;
          dialTimeout = 1;
          caFile = ''/etc/a "b"\c.crt'';
        }
      ];
    };
    check =
      config:
      let
        inherit (hostsFile config "docker.io") text;
      in
      builtins.match ".*z\\.example.*a\\.example.*" text != null
      && (builtins.fromTOML text).host."https://z.example.org".dial_timeout == "5s"
      &&
        (builtins.fromTOML text).host."http://a.example.org/v2/hub" == {
          ca = ''/etc/a "b"\c.crt'';
          capabilities = [
            "pull"
            "resolve"
          ];
          dial_timeout = "1s";
          override_path = true;
        };
  };

  "adding a mirror or credentials changes no unit of containerd's" = {
    module = containerd {
      specialisation.mirrored.configuration.services.slipway.containerd.registries = {
        "docker.io".mirrors = lib.singleton {
          url = "https://mirror.example.org";
          credentialsFile = "/run/secrets/100%";
        };
      };
    };
    check =
      config:
      let
        mirrored = config.specialisation.mirrored.configuration;
        unit = config: config.systemd.units."containerd.service".text;
      in
      unit config == unit mirrored
      && (hostsFile mirrored "docker.io").source == "/run/slipway-registries/docker.io.hosts.toml"
      &&
        mirrored.systemd.paths.slipway-registry-auth.pathConfig.PathChanged == [
          "/run/secrets/100%%"
        ];
  };

  "beside services.kubernetes" = {
    module = {
      services.kubernetes.roles = [ "node" ];
      services.kubernetes.masterAddress = "master.example.org";
      services.slipway.containerd.registries."a.example.org".url = "http://a.example.org";
    };
    check =
      config:
      config.virtualisation.containerd.settings.plugins.${old}.registry.config_path
      == "/etc/containerd/certs.d"
      && (hostsFile config "a.example.org").text == "server = \"http://a.example.org\"\n";
  };
  "beside k3s" = refused "registries.yaml" {
    services.k3s.enable = true;
    services.slipway.containerd.registries."docker.io".mirrors = [ "https://mirror.example.org" ];
  };

  "the old table under version 4" = refused ''wants them in plugins."${images}"'' (configVersion 4);
  "the old table under version 3, on containerd 2.2" = refused "With version = 3" (
    withVersion "2.2.1" (configVersion 3)
  );
  "containerd 1.7 gets no import of ours, which would replace a GPU runtime" = {
    module = withVersion "1.7.28" (containerd { });
    check = config: !(config.environment.etc ? "containerd/slipway.d/images.toml");
  };
  "containerd 2.2 and drop-ins" = {
    module = withVersion "2.2.1" (containerd { });
    warned = "can lose settings";
  };

  # Each ignored key has its own assertion, so one evaluation can see them all fire.
  "every ignored key is refused with the right one" =
    let
      remedies = lib.mapAttrsToList (
        wrong: right: "${wrong} in virtualisation.containerd.settings.\nUse ${right}"
      );
      refusals =
        config: lib.catAttrs "message" (lib.filter (check: !check.assertion) config.assertions);
      allFire = config: lib.all (text: lib.any (lib.hasInfix text) (refusals config));
      at = plugin: path: ''plugins."${plugin}".${path}'';
    in
    {
      module = containerd {
        specialisation.outdated.configuration = withVersion "1.7.28" {
          virtualisation.containerd.settings.plugins = lib.genAttrs [ images runtime ] (_: { });
        };
        specialisation.wrong.configuration.virtualisation.containerd.settings.plugins = {
          cri.registry = { };
          io.containerd.grpc.v1.cri = { };
          "io.containerd.transfer.v1.local".config_path = "/a";
          ${old} = {
            config_path = "/a";
            snapshotter = "zfs";
            pinned_images.sandbox = "a";
            systemd_cgroup = true;
            use_local_image_pull = true;
            cni.bin_dirs = [ "/a" ];
            containerd.registry = { };
            containerd.default_runtime = { };
            registry.mirror = { };
            registry.configs."a.test".tls.ca_file = "/a";
          };
          ${images} = {
            registry.config_path = "/a";
            sandbox_image = "a";
            pinned_images.sandbox = "a";
          };
          ${runtime} = {
            registry = { };
            cni.bin_dirs = [ "/a" ];
            containerd.runtimes.nvidia = { };
          };
        };
      };
      check =
        config:
        allFire config.specialisation.outdated.configuration (remedies {
          ${''plugins."${images}"''} = ''plugins."${old}"'';
          ${''plugins."${runtime}"''} = ''plugins."${old}"'';
        })
        && allFire config.specialisation.wrong.configuration (remedies {
          "plugins.cri" = ''plugins."${old}"'';
          "plugins.io" = ''plugins."${old}", with the quotes'';
          ${at "io.containerd.transfer.v1.local" "config_path"} = at old "registry.config_path";
          ${at old "config_path"} = at old "registry.config_path";
          ${at old "snapshotter"} = at old "containerd.snapshotter";
          ${at old "pinned_images"} = at old "sandbox_image";
          ${at old "systemd_cgroup"} = at old "containerd.runtimes.runc.options.SystemdCgroup";
          ${at old "use_local_image_pull"} = at images "use_local_image_pull";
          ${at old "cni.bin_dirs"} = at old "cni.bin_dir";
          ${at old "containerd.registry"} = at old "registry";
          ${at old "containerd.default_runtime"} = at old "containerd.default_runtime_name";
          ${at old "registry.mirror"} = "services.slipway.containerd.registries";
          ${at old ''registry.configs."a.test".tls''} = "caFile";
          ${at images "registry"} = at old "registry";
          ${at images "sandbox_image"} = at old "sandbox_image";
          ${at images "pinned_images.sandbox"} = at old "sandbox_image";
          ${at runtime "registry"} = at old "registry";
          ${at runtime "cni.bin_dirs"} = at old "cni.bin_dir";
          ${at runtime "containerd.runtimes"} = at old "containerd.runtimes";
        });
    };

  "mirrors beside config_path" = refused "does not start with both" (plugins {
    ${old}.registry.mirrors."docker.io".endpoint = [ "https://mirror.example.org" ];
  });
  "a list in config_path" = refused "read one folder" (plugins {
    ${old}.registry.config_path = "/etc/containerd/certs.d:/etc/docker/certs.d";
  });
  "a default runtime that only a drop-in would define" = refused ''"nvidia", is undefined'' (
    plugins { ${old}.containerd.default_runtime_name = "nvidia"; }
  );

  "a URL for a name" = refused "would match no image" (registries {
    "https://a.example.org" = { };
  });
  "a mirror twice" = refused "twice" (registries {
    "[fd00::1]:5000".mirrors = lib.replicate 2 "http://[fd00::2]:5000";
  });
  "a certificate without its key" = refused "half of a client certificate" (registries {
    "a.example.org".certFile = "/a.crt";
  });
  "credentials for every registry" = refused "to every registry" (registries {
    _default.credentialsFile = "/a";
  });
  "a password in a URL" = {
    module = registries { "docker.io".mirrors = [ "https://me:secret@mirror.example.org" ]; };
    invalid = config: config.services.slipway.containerd.registries;
  };
  "credentials in the store" = {
    module = registries { "docker.io".credentialsFile = ./registries.nix; };
    invalid = config: config.services.slipway.containerd.registries;
  };
}
