# What `nix flake check` builds.
{
  pkgs,
  nixpkgs ? pkgs.path,
}:
let
  inherit (pkgs) lib;
  programs = (import ../.. { inherit pkgs; }).packages;
  shell = import ./shell.nix { inherit nixpkgs pkgs; };

  checkout = lib.fileset.toSource {
    root = ../..;
    fileset = lib.fileset.difference ../.. (
      lib.fileset.unions [
        (lib.fileset.maybeMissing ../../.git)
        (lib.fileset.maybeMissing ../../build)
      ]
    );
  };

  # Runs a target of the Makefile as `nix develop` would, but with vendored modules.
  make =
    target: extraPackages:
    pkgs.stdenvNoCC.mkDerivation {
      name = "slipway-${target}";
      src = checkout;
      nativeBuildInputs = shell.nativeBuildInputs ++ extraPackages;
      env = {
        inherit (shell) NIXPKGS;
        GOPROXY = "off";
        GOTOOLCHAIN = "local";
        IN_NIX_SHELL = "pure";
        # Rendering only reads, so it needs no store.
        NIX_REMOTE = "dummy://";
      };
      postPatch = "patchShebangs packaging/build tests/*/run tests/nix/*/run";
      configurePhase = ''
        export HOME=$TMPDIR
        cp -r ${programs.slipway.goModules} go/vendor
        cp -r ${(pkgs.callPackage ./package.nix { }).goModules} tests/vendor
      '';
      buildFlags = [ target ];
      installPhase = "touch $out";
    };
in
programs
// import ./vm { inherit pkgs; }
// {
  lint = make "lint" [ ];
  unit = make "unit" [ ];
}
// lib.optionalAttrs pkgs.stdenv.hostPlatform.isx86_64 {
  check-rendered = make "check-rendered" [ pkgs.nix ];
  eval = pkgs.writeText "slipway-eval" (
    import ./eval {
      inherit nixpkgs;
      without = [ "docs.nix" ];
    }
  );
}
