# Each ```nix block of the README and the manual is the body of a module. It is laid over the
# smallest worker, unless it has a kubelet of its own. A block that starts with a brace is a flake.
{ lib, worker, ... }:
let
  pages = [
    "README.md"
  ]
  ++ map (name: "docs/${name}") (
    lib.filter (lib.hasSuffix ".md") (lib.attrNames (builtins.readDir ../../../docs))
  );

  blocks =
    page:
    map (text: lib.head (lib.splitString "```" text)) (
      lib.drop 1 (lib.splitString "```nix\n" (builtins.readFile ../../../${page}))
    );

  # A reader's own files, which are written as relative paths, all become this folder.
  read =
    before: text: after:
    import (builtins.toFile "example.nix" (
      "file: "
      + before
      + lib.concatMapStrings (part: if lib.isList part then " file" else part) (
        builtins.split " \\./[a-z./-]+" text
      )
      + after
    )) ../../../manifests;

  # The modules of a flake's only machine.
  modulesOf =
    text:
    lib.head (
      lib.attrValues
        ((read "" text "").outputs {
          nixpkgs.lib.nixosSystem = system: lib.remove ../../../manifests system.modules;
          slipway.nixosModules.default = ../../../modules;
        }).nixosConfigurations
    );

  hasKubelet =
    text:
    lib.any (sign: lib.hasInfix sign text) [
      "services.k3s"
      "systemd.services.kubelet = {"
    ];

  case = text: {
    module.imports =
      if lib.hasPrefix "{" text then
        modulesOf text
      else
        lib.optional (!hasKubelet text) worker
        ++ [ (read "{ config, lib, pkgs, ... }: {\n" text "}") ];
    check =
      config:
      let
        ours = lib.filterAttrs (
          name: _: builtins.match "(slipway|scuttle|kubelet|containerd).*" name != null
        ) config.systemd.units;
      in
      ours ? "scuttle.service" && lib.all (unit: lib.isString unit.text) (lib.attrValues ours);
  };
in
lib.listToAttrs (
  lib.concatMap (
    page:
    lib.imap1 (number: text: lib.nameValuePair "${page} ${toString number}" (case text)) (
      blocks page
    )
  ) pages
)
