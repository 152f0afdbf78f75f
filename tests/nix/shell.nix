# What `make unit` and `make lint` need, for `nix develop` and for the flake's checks.
{
  pkgs,
  nixpkgs ? pkgs.path,
}:
pkgs.mkShellNoCC {
  packages = [
    pkgs.gnumake
    pkgs.go
    pkgs.golangci-lint
    pkgs.ruff
    pkgs.shellcheck
  ];
  env.NIXPKGS = "${nixpkgs}";
}
