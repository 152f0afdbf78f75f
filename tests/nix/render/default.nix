# What NixOS would install for Slipway on each of the lab's hosts: { host = { path = file; }; }.
{
  nixpkgs ? import ../nixpkgs.nix,
  hosts ? ".*",
}:
let
  pkgs = import nixpkgs {
    system = "x86_64-linux";
    config = { };
    overlays = [ ];
  };
  inherit (pkgs) lib;

  toTOML =
    settings:
    let
      lines =
        path: value:
        if lib.isAttrs value && value != { } && !lib.isDerivation value then
          lib.concatLists (lib.mapAttrsToList (key: lines (path ++ [ key ])) value)
        else
          [ "${lib.concatMapStringsSep "." builtins.toJSON path} = ${builtins.toJSON value}\n" ];
      text = builtins.unsafeDiscardStringContext (lib.concatStrings (lines [ ] settings));
    in
    assert builtins.toJSON (builtins.fromTOML text) == builtins.toJSON settings;
    text;

  toTmpfiles =
    paths:
    let
      line =
        path: rule:
        lib.trim (toString [
          rule.type
          path
          rule.mode
          rule.user
          rule.group
          rule.age
          rule.argument
        ]);
    in
    lib.concatLines (
      lib.concatLists (lib.mapAttrsToList (path: lib.mapAttrsToList (_: line path)) paths)
    );

  storePath = path: builtins.unsafeDiscardStringContext (lib.trim (toString path));

  # The files that a build would make of a service's `script`, `preStop` and their like.
  scripts =
    service:
    let
      keys = {
        preStart = "ExecStartPre";
        script = "ExecStart";
        postStart = "ExecStartPost";
        reload = "ExecReload";
        preStop = "ExecStop";
        postStop = "ExecStopPost";
      };
      commands = key: map storePath (lib.toList service.serviceConfig.${key});
      path = key: lib.findFirst (lib.hasInfix "-unit-script-") null (commands key);
    in
    lib.mapAttrs' (
      option: key: lib.nameValuePair (path key) "#!/bin/bash\nset -e\n${service.${option}}"
    ) (lib.filterAttrs (option: _: service.${option} != "") keys);

  render =
    host:
    let
      inherit
        (import "${nixpkgs}/nixos/lib/eval-config.nix" {
          system = null;
          modules = [
            ../hosts/common
            ../hosts/${host}.nix
            {
              nixpkgs = { inherit pkgs; };
              system.stateVersion = "26.05";
            }
          ];
        })
        config
        options
        ;

      ours = import ./ours.nix { inherit lib; };
      ourNames = option: lib.concatMap lib.attrNames (ours option);
      pick = names: lib.filterAttrs (name: value: lib.elem name names && (value.enable or true));
      forEach = attrs: make: lib.concatMapAttrs make attrs;

      inherit (config.lab.render) packagedUnits;
      units = pick (
        ourNames options.systemd.units
        ++ map (name: "${name}.service") (ourNames options.systemd.services)
        ++ map (name: "${name}.target") (ourNames options.systemd.targets)
        ++ map (name: "${name}.timer") (ourNames options.systemd.timers)
        ++ map (name: "${name}.path") (ourNames options.systemd.paths)
        ++ config.lab.render.units
        ++ packagedUnits
      ) config.systemd.units;
      services = lib.filterAttrs (name: _: units ? "${name}.service") config.systemd.services;
      etc = pick (ourNames options.environment.etc ++ config.lab.render.etc) config.environment.etc;
      tmpfiles = pick (ourNames options.systemd.tmpfiles.settings) config.systemd.tmpfiles.settings;

      # NixOS makes a drop-in of its settings for a unit that a package ships.
      isDropIn =
        name: unit:
        unit.overrideStrategy == "asDropin"
        || lib.elem name packagedUnits
        || (lib.hasSuffix ".service" name && !hasCommand unit);
      hasCommand = unit: builtins.match ".*\nExec(Start|Stop)=.*" unit.text != null;
      unitPath =
        name: unit:
        "/etc/systemd/system/${name}${lib.optionalString (isDropIn name unit) ".d/overrides.conf"}";

      links =
        name: suffix: owners:
        lib.genAttrs (map (owner: "/etc/systemd/system/${owner}.${suffix}/${name}") owners) (_: {
          link = "../${name}";
        });

      texts = {
        "/etc/systemd/logind.conf" = config.environment.etc."systemd/logind.conf".text;
        "/etc/modules-load.d/nixos.conf" = lib.concatLines (
          lib.concatLists (ours options.boot.kernelModules)
        );
        "/etc/sysctl.d/60-nixos.conf" = lib.concatMapStrings (
          name: "${name}=${toString config.boot.kernel.sysctl.${name}}\n"
        ) (ourNames options.boot.kernel.sysctl);
        ${storePath config.virtualisation.containerd.args.config} =
          toTOML config.virtualisation.containerd.settings;
      }
      // forEach etc (
        _: file: { "/etc/${file.target}" = lib.defaultTo file.source.text file.text; }
      )
      // forEach tmpfiles (name: paths: { "/etc/tmpfiles.d/${name}.conf" = toTmpfiles paths; })
      // forEach units (name: unit: { ${unitPath name unit} = unit.text; })
      // forEach services (_: scripts)
      # Without their hashes, only their content tells that these have changed.
      // forEach (lib.filterAttrs (_: service: service.restartTriggers != [ ]) services) (
        _: service: {
          ${storePath service.unitConfig.X-Restart-Triggers} = toString service.restartTriggers;
        }
      )
      // config.lab.render.files;

      failed = lib.filter (check: !check.assertion) (lib.concatLists (ours options.assertions));
    in
    assert lib.assertMsg (
      failed == [ ]
    ) "${host}: ${lib.concatMapStrings (check: check.message) failed}";
    lib.mapAttrs (_: text: { inherit text; }) texts
    // forEach units (
      name: unit:
      lib.optionalAttrs (!isDropIn name unit || lib.elem name packagedUnits) (
        links name "wants" unit.wantedBy // links name "requires" unit.requiredBy
      )
    );

  names = map (lib.removeSuffix ".nix") (
    lib.filter (lib.hasSuffix ".nix") (lib.attrNames (builtins.readDir ../hosts))
  );
in
lib.genAttrs (lib.filter (name: builtins.match hosts name != null) names) render
// lib.optionalAttrs (builtins.match hosts "example" != null) {
  example = import ./example.nix { inherit nixpkgs pkgs; };
}
