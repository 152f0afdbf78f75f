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
      programs = pkgs: (import ./. { inherit pkgs; }).packages;
      demo = pkgs: import ./tests/nix/vm/demo.nix { inherit pkgs; };
      forEachSystem =
        make:
        lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (
          system: make nixpkgs.legacyPackages.${system}
        );
    in
    {
      inherit (import ./. { }) nixosModules overlays;

      packages =
        forEachSystem (
          pkgs:
          programs pkgs
          // {
            default = (programs pkgs).slipway;
            demo = demo pkgs;
          }
        )
        // lib.genAttrs [ "aarch64-darwin" ] (system: {
          inherit (programs nixpkgs.legacyPackages.${system}) slipway-fleet;
        });

      apps = forEachSystem (pkgs: {
        demo = {
          type = "app";
          program = lib.getExe (demo pkgs);
          meta.description = "Reboots a node in NixOS virtual machines, and prints its journal";
        };
      });

      templates.default = {
        path = ./hosts;
        description = "A control plane and workers, for colmena or nixos-rebuild";
      };

      devShells = forEachSystem (pkgs: {
        default = import ./tests/nix/shell.nix { inherit nixpkgs pkgs; };
      });

      formatter = forEachSystem (pkgs: pkgs.nixfmt-tree);

      checks = forEachSystem (pkgs: import ./tests/nix/checks.nix { inherit nixpkgs pkgs; });

      inherit (fleet) colmena;
      nixosConfigurations =
        fleet.nixosConfigurations
        // lib.genAttrs [ "hardware-gpu" "hardware-kernel" "hardware-sriov" ] (
          name:
          fleet.nixosConfigurations.worker-1.extendModules { modules = [ ./hosts/${name}.nix ]; }
        );
    };
}
