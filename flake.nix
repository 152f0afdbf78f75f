{
  description = "NixOS modules that bring a Kubernetes node up and take it down in the right order";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";

  outputs =
    { self, nixpkgs }:
    let
      inherit (nixpkgs) lib;
      fleet = import ./hosts {
        inherit nixpkgs;
        slipway = self;
      };
      programs = pkgs: {
        slipway = pkgs.callPackage ./go/package.nix { };
        slipway-addons = pkgs.callPackage ./go/package.nix { program = "slipway-addons"; };
      };
      forEachSystem =
        make: lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (system: make nixpkgs.legacyPackages.${system});
    in
    {
      nixosModules = {
        default = ./modules;
        slipway = ./modules;
      };

      overlays.default = final: _: programs final;

      packages = forEachSystem (pkgs: programs pkgs // { default = (programs pkgs).slipway; });

      templates.default = {
        path = ./hosts;
        description = "A control plane and workers, for colmena or nixos-rebuild";
      };

      devShells = forEachSystem (pkgs: {
        default = pkgs.mkShellNoCC {
          packages = [
            pkgs.gnumake
            pkgs.go
            pkgs.golangci-lint
            pkgs.iproute2
            pkgs.qemu
            pkgs.ruff
            pkgs.shellcheck
          ];
        };
      });

      formatter = forEachSystem (pkgs: pkgs.nixfmt-tree);

      checks = forEachSystem (
        pkgs:
        programs pkgs
        // import ./tests/vm { inherit pkgs; }
        // lib.optionalAttrs pkgs.stdenv.hostPlatform.isx86_64 {
          eval = pkgs.writeText "slipway-eval" (
            import ./tests/eval {
              inherit nixpkgs;
              without = [ "docs.nix" ];
            }
          );
        }
      );

      inherit (fleet) colmena;
      nixosConfigurations =
        fleet.nixosConfigurations
        // lib.genAttrs [ "hardware-gpu" "hardware-kernel" "hardware-sriov" ] (
          name: fleet.nixosConfigurations.worker-1.extendModules { modules = [ ./hosts/${name}.nix ]; }
        );
    };
}
