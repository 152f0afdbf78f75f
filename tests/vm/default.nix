# The lab's scenarios on real NixOS. `control` runs the same test program, which starts the control plane
# and reaches `worker` over SSH. The driver gives out addresses in the order of the machines' names.
{ pkgs }:
let
  inherit (pkgs) lib;
  inherit (import (pkgs.path + "/nixos/tests/ssh-keys.nix") pkgs) snakeOilEd25519PrivateKey snakeOilEd25519PublicKey;

  program = pkgs.callPackage ../package.nix { };

  checkout = lib.fileset.toSource {
    root = ../..;
    fileset = lib.fileset.unions [
      ../../flake.nix
      ../../manifests
    ];
  };

  scenario =
    name:
    {
      host,
      generations ? [ ],
    }:
    pkgs.testers.runNixOSTest {
      name = "slipway-${name}";

      defaults.virtualisation = {
        cores = 2;
        diskSize = 4096;
        memorySize = 2048;
      };

      nodes.control = {
        networking.firewall.enable = false;
        environment.systemPackages = [
          pkgs.etcd
          pkgs.kubernetes
          (pkgs.writeShellScriptBin "run-scenario" ''
            cd ${checkout}
            export SLIPWAY_LAB_HOST=${host} SLIPWAY_LAB_SSH_KEY=${snakeOilEd25519PrivateKey}
            exec ${program}/bin/scenarios -test.v -test.timeout=50m -test.run '^${name}$'
          '')
        ];
      };

      nodes.worker = {
        imports = [
          ../hosts/common
          ../hosts/${host}.nix
        ];
        specialisation = lib.genAttrs generations (generation: {
          configuration = ../hosts/${generation}.nix;
        });
        services.openssh.enable = true;
        users.users.root.openssh.authorizedKeys.keys = [ snakeOilEd25519PublicKey ];
        environment.systemPackages = [
          pkgs.cri-tools
          pkgs.iptables
          # Scenarios also ask a generation without Slipway for doctor's opinion.
          (lib.lowPrio (pkgs.callPackage ../../go/package.nix { }))
        ];
      };

      testScript = builtins.readFile ./script.py;
    };
in
lib.mapAttrs' (name: test: lib.nameValuePair "vm-${name}" (scenario name test)) {
  TestBootstrap.host = "bootstrap";
  TestFleetDeploysAndLeaves = {
    host = "worker";
    generations = [
      "plain"
      "upgraded"
    ];
  };
  TestReboot.host = "worker";
  TestRebootKeepsTheNodeAndHoldsABudgetThroughACrash.host = "keeper";
  TestRestarts.host = "worker";
  TestShutdownPastLogind.host = "worker";
  TestShutdownWithoutTheAPIServer.host = "worker";
  TestUnorderedNetworkClearsNothing.host = "unordered";
}
// {
  vm-fleet = import ./fleet.nix { inherit pkgs; };
}
