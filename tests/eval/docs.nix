# Each ```nix block of the README and the manual is the body of a module, here laid over the smallest worker
# unless it sets up a kubelet of its own. A block that starts with a brace is a whole file, and only parsed.
{ lib, worker, ... }:
let
  pages = [
    "README.md"
  ]
  ++ map (name: "docs/${name}") (lib.filter (lib.hasSuffix ".md") (lib.attrNames (builtins.readDir ../../docs)));

  blocks = page: map (text: lib.head (lib.splitString "```" text)) (lib.drop 1 (lib.splitString "```nix\n" (builtins.readFile ../../${page})));

  case = text: {
    module.imports =
      lib.optional (builtins.match ".*(k3s|services\\.kubernetes|oci-containers|Beside|server = ).*" text == null) worker
      ++ lib.optional (!lib.hasPrefix "{" text) (
        import (builtins.toFile "example.nix" "{ config, lib, pkgs, ... }: {\n${text}}")
      );
    check =
      config:
      if lib.hasPrefix "{" text then
        lib.isAttrs (import (builtins.toFile "example.nix" text))
      else
        lib.all (unit: lib.isString unit.text) (
          lib.attrValues (lib.filterAttrs (name: _: builtins.match "(slipway|scuttle|kubelet).*" name != null) config.systemd.units)
        );
  };
in
lib.listToAttrs (
  lib.concatMap (page: lib.imap1 (number: text: lib.nameValuePair "${page} ${toString number}" (case text)) (blocks page)) pages
)
