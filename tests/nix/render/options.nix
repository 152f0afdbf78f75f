# The text of docs/options.md.
{
  nixpkgs ? import ../nixpkgs.nix,
  # A function with only defaults is called only if it is given an argument.
  title,
}:
let
  lib = import "${nixpkgs}/lib";
  inherit
    (import "${nixpkgs}/nixos/lib/eval-config.nix" {
      system = "x86_64-linux";
      modules = [ ../../../modules ];
    })
    options
    ;

  oneLine =
    text:
    toString (
      lib.filter (word: lib.isString word && word != "") (builtins.split "[[:space:]]+" text)
    );
  show =
    value: if value._type == "literalMD" then oneLine value.text else "`${oneLine value.text}`";

  entry = option: ''

    ### `${lib.removePrefix "services.slipway." option.name}`

    ${lib.trim option.description}

    - Type: ${oneLine option.type}${lib.optionalString option.readOnly " (read-only)"}
    ${
      lib.optionalString (option ? default) "- Default: ${show option.default}\n"
      + lib.optionalString (option ? example) "- Example: ${show option.example}\n"
    }'';
in
''
  # ${title}

  All are under `services.slipway`. `make render` writes this page from the modules.
''
+ lib.concatMapStrings entry (
  lib.filter (option: option.visible && !option.internal) (
    lib.optionAttrSetToDocList options.services.slipway
  )
)
