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

      units = pick (
        ourNames options.systemd.units
        ++ map (name: "${name}.service") (ourNames options.systemd.services)
        ++ map (name: "${name}.timer") (ourNames options.systemd.timers)
        ++ map (name: "${name}.path") (ourNames options.systemd.paths)
        ++ config.lab.render.units
      ) config.systemd.units;

      # NixOS makes a drop-in of its settings for a unit that a package ships.
      isDropIn =
        name: unit:
        unit.overrideStrategy == "asDropin"
        || (lib.hasSuffix ".service" name && builtins.match ".*\nExec(Start|Stop)=.*" unit.text == null);

      links =
        name: suffix: owners:
        lib.genAttrs (map (owner: "/etc/systemd/system/${owner}.${suffix}/${name}") owners) (_: {
          link = "../${name}";
        });

      texts = {
        "/etc/systemd/logind.conf" = config.environment.etc."systemd/logind.conf".text;
        "/etc/modules-load.d/nixos.conf" = lib.concatLines (lib.concatLists (ours options.boot.kernelModules));
        "/etc/sysctl.d/60-nixos.conf" = lib.concatMapStrings (
          name: "${name}=${toString config.boot.kernel.sysctl.${name}}\n"
        ) (ourNames options.boot.kernel.sysctl);
        ${builtins.unsafeDiscardStringContext config.virtualisation.containerd.args.config} =
          toTOML config.virtualisation.containerd.settings;
      }
      // forEach (pick (ourNames options.environment.etc ++ config.lab.render.etc) config.environment.etc) (
        _: file: { "/etc/${file.target}" = if file.text != null then file.text else file.source.text; }
      )
      // forEach (pick (ourNames options.systemd.tmpfiles.settings) config.systemd.tmpfiles.settings) (
        name: paths: {
          "/etc/tmpfiles.d/${name}.conf" = lib.concatStrings (
            lib.flatten (
              lib.mapAttrsToList (
                path:
                lib.mapAttrsToList (
                  _: rule: "${lib.trim "${rule.type} ${path} ${rule.mode} ${rule.user} ${rule.group} ${rule.age} ${rule.argument}"}\n"
                )
              ) paths
            )
          );
        }
      )
      // forEach units (
        name: unit: {
          "/etc/systemd/system/${name}${lib.optionalString (isDropIn name unit) ".d/overrides.conf"}" = unit.text;
        }
      )
      # Without their hashes, only their content tells that these have changed.
      // forEach (lib.filterAttrs (name: service: units ? "${name}.service" && service.restartTriggers != [ ]) config.systemd.services) (
        _: service: {
          ${builtins.unsafeDiscardStringContext service.unitConfig.X-Restart-Triggers} = toString service.restartTriggers;
        }
      )
      // config.lab.render.files;

      failed = lib.filter (check: !check.assertion) (lib.concatLists (ours options.assertions));
    in
    assert lib.assertMsg (failed == [ ]) "${host}: ${lib.concatMapStrings (check: check.message) failed}";
    lib.mapAttrs (_: text: { inherit text; }) texts
    // forEach units (
      name: unit:
      lib.optionalAttrs (!isDropIn name unit) (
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
