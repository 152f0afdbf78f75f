# Takes Slipway's modules, and returns those to import on this release of NixOS.
#
# NixOS rejects a definition of an option that it lacks even under `mkIf false`, and does so before
# it looks at any assertion. So an older release gets only the modules' declarations, and a refusal.
{ lib }:
let
  oldest = "26.05";
  inherit (lib.trivial) release;

  declarationsOf =
    module:
    if lib.isPath module then
      {
        _file = toString module;
        key = toString module;
        imports = [ (declarationsOf (import module)) ];
      }
    else if lib.isFunction module then
      lib.setFunctionArgs (arguments: declarationsOf (module arguments)) (lib.functionArgs module)
    else
      {
        imports = map declarationsOf (module.imports or [ ]);
        options = module.options or { };
      };

  refusal =
    { config, options, ... }:
    let
      cfg = config.services.slipway;
      parts = lib.filter (part: part ? enable) (lib.attrValues options.services.slipway);
      inUse =
        cfg.enable || lib.any (part: part.enable.value) parts || cfg.containerd.registries != { };
    in
    {
      _file = toString ./release.nix;
      assertions = lib.singleton {
        assertion = !inUse;
        message = ''
          Slipway needs NixOS ${oldest} or newer, but this is NixOS ${release}. Upgrade this
          machine's nixpkgs, or remove its services.slipway settings.
        '';
      };
    };
in
modules:
if lib.versionAtLeast release oldest then modules else map declarationsOf modules ++ [ refusal ]
