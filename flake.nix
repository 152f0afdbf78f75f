{
  description = "NixOS modules that bring a Kubernetes node up and take it down in the right order";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";

  outputs =
    { self, nixpkgs }:
    let
      inherit (nixpkgs) lib;
      forEachSystem =
        make: lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (system: make nixpkgs.legacyPackages.${system});
    in
    {
      nixosModules = {
        default = ./modules;
        slipway = ./modules;
      };

      overlays.default = final: _: { slipway = final.callPackage ./go/package.nix { }; };

      packages = forEachSystem (pkgs: rec {
        default = slipway;
        slipway = pkgs.callPackage ./go/package.nix { };
      });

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
        {
          inherit (self.packages.${pkgs.stdenv.hostPlatform.system}) slipway;
        }
        // import ./tests/vm { inherit pkgs; }
        // lib.optionalAttrs pkgs.stdenv.hostPlatform.isx86_64 {
          eval = pkgs.writeText "slipway-eval" (import ./tests/eval { inherit nixpkgs; });
        }
      );

      nixosConfigurations = lib.mapAttrs (
        name: host:
        lib.nixosSystem {
          modules = [
            self.nixosModules.default
            host
            {
              networking.hostName = name;
              nixpkgs.hostPlatform = lib.mkDefault "x86_64-linux";
            }
          ];
        }
      ) (import ./hosts);
    };
}
