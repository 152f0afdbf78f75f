# The modules, the overlay and the packages, with or without flakes.
{
  nixpkgs ? import ./tests/nix/nixpkgs.nix,
  pkgs ? import nixpkgs {
    config = { };
    overlays = [ ];
  },
}:
let
  programs =
    pkgs:
    builtins.mapAttrs (program: _: pkgs.callPackage ./go/package.nix { inherit program; }) (
      builtins.readDir ./go/cmd
    );
in
{
  nixosModules = {
    default = ./modules;
    slipway = ./modules;
  };

  overlays.default = final: _: programs final;

  packages = programs pkgs;
}
