# Other releases of NixOS, made from this one by taking options out of it.
{
  lib,
  pkgs,
  worker,
  ...
}:
let
  withoutDelegates =
    { modulesPath, ... }:
    let
      resolved = import "${modulesPath}/system/boot/resolved.nix";
      replacement =
        arguments:
        let
          module = resolved (
            lib.recursiveUpdate arguments { config.services.resolved.dnsDelegates = { }; }
          );
        in
        module
        // {
          options = lib.updateManyAttrsByPath (lib.singleton {
            path = [
              "services"
              "resolved"
            ];
            update = options: removeAttrs options [ "dnsDelegates" ];
          }) module.options;
        };
    in
    {
      disabledModules = [ "system/boot/resolved.nix" ];
      imports = [ (lib.mirrorFunctionArgs resolved replacement) ];
    };

  old = module: {
    imports = [
      withoutDelegates
      module
    ];
    disabledModules = [ "system/boot/systemd/logind.nix" ];
    boot.isContainer = true;
  };

  failed = config: lib.catAttrs "message" (lib.filter (check: !check.assertion) config.assertions);

  # The extreme of an old release: one with no option but `assertions`.
  failedOnNothing =
    config: settings:
    failed
      (config.lib.release.evalModules {
        specialArgs = {
          inherit pkgs;
          utils = { };
        };
        modules = [
          (pkgs.path + "/nixos/modules/misc/assertions.nix")
          ../../../modules
          { services.slipway = settings; }
        ];
      }).config;
  exposeLib =
    { lib, ... }:
    {
      lib.release = lib;
    };

  goDirective = file: lib.head (builtins.match ".*\ngo ([0-9.]+)\n.*" (builtins.readFile file));

  uses = [
    { enable = true; }
    { addons.install.empty = { }; }
    { containerd.enable = true; }
    { containerd.registries."docker.io" = { }; }
    { dns.enable = true; }
    { hardware.enable = true; }
    { kubelet.enable = true; }
    { reboot.enable = true; }
    { scuttle.enable = true; }
  ];
in
{
  "26.05 routes through resolved without the option for delegates" = {
    release = "26.05";
    module = {
      imports = [
        withoutDelegates
        worker
      ];
      services.resolved.enable = true;
      services.slipway.dns.enable = true;
      services.slipway.kubelet.settings.clusterDNS = [ "10.96.0.10" ];
    };
    check =
      config:
      let
        file = config.environment.etc."systemd/dns-delegate.d/slipway-cluster.dns-delegate";
      in
      !config.services.resolved ? dnsDelegates
      && file.text == "[Delegate]\nDNS=10.96.0.10\nDefaultRoute=false\nDomains=~cluster.local\n"
      && lib.elem file.source config.systemd.services.systemd-resolved.reloadTriggers;
  };

  # 26.05 was released with Go 1.26.2 or newer, and a Nix build cannot fetch a toolchain.
  "26.05 has the Go that the programs and their tests ask for" = {
    module = { };
    check =
      _:
      lib.all (file: lib.versionAtLeast "1.26.2" (goDirective file)) [
        ../../../go/go.mod
        ../../go.mod
      ];
  };

  "25.11 evaluates with nothing enabled" = {
    release = "25.11";
    module = old { services.slipway.scuttle.drainTimeout = 60; };
    check =
      config:
      !config.services ? logind && lib.hasSuffix ".drv" config.system.build.toplevel.drvPath;
  };

  "25.11 refuses a worker" = {
    release = "25.11";
    module = old worker;
    refused = "Slipway needs NixOS 26.05 or newer, but this is NixOS 25.11.";
  };

  "25.05 refuses each part with one message, whichever options it lacks" = {
    release = "25.05";
    module = exposeLib;
    check =
      config:
      failedOnNothing config { } == [ ]
      && lib.all (
        settings:
        map (lib.hasInfix "this is NixOS 25.05") (failedOnNothing config settings) == [ true ]
      ) uses;
  };
}
