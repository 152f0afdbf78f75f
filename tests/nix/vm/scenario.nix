# One of the lab's scenarios on real NixOS. `control` runs the test program, which starts the
# control plane and reaches `worker` over SSH.
{
  pkgs,
  name,
  host,
  generations ? [ ],
  # Boots `worker2` as well, with the same host.
  twoWorkers ? false,
  # Prints the scenario's own story, and not the machines' consoles.
  narrate ? false,
}:
let
  inherit (pkgs) lib;
  keys = import (pkgs.path + "/nixos/tests/ssh-keys.nix") pkgs;

  nameOf = file: lib.removeSuffix ".nix" (baseNameOf file);

  checkout = lib.fileset.toSource {
    root = ../../..;
    fileset = lib.fileset.unions [
      ../../../flake.nix
      ../../../manifests
    ];
  };

  verbosity = if narrate then "-narrate" else "-test.v";

  runScenario = pkgs.writeShellScriptBin "run-scenario" ''
    cd ${checkout}
    export SLIPWAY_LAB_HOST=${nameOf host}
    export SLIPWAY_LAB_SSH_KEY=${keys.snakeOilEd25519PrivateKey}
    program=${pkgs.callPackage ../package.nix { }}/bin/scenarios
    # A name that matches nothing would pass.
    if ! $program -test.list . | grep -x ${name} >/dev/null; then
      echo "tests/scenarios has no ${name}" >&2
      exit 1
    fi
    exec $program -test.timeout=55m -test.run '^${name}$' ${verbosity}
  '';

  worker = number: {
    imports = [
      ../hosts/common
      host
    ];
    lab = { inherit number; };
    specialisation = lib.genAttrs' generations (
      file: lib.nameValuePair (nameOf file) { configuration = file; }
    );
    services.openssh.enable = true;
    services.openssh.hostKeys = lib.singleton {
      type = "ed25519";
      path = "/etc/ssh/ssh_host_ed25519_key";
    };
    users.users.root.openssh.authorizedKeys.keys = [ keys.snakeOilEd25519PublicKey ];
    environment.systemPackages = [
      pkgs.cri-tools
      pkgs.iptables
      # Scenarios also ask a generation without Slipway for doctor's opinion.
      (lib.lowPrio (pkgs.callPackage ../../../go/package.nix { }))
    ];
  };
in
pkgs.testers.runNixOSTest {
  name = "slipway-${name}";
  logLevel = if narrate then "warning" else "info";

  defaults = {
    imports = [ ./machine.nix ];
    virtualisation.memorySize = 2048;
  };

  nodes.control = {
    # The driver numbers the machines in the order of their names, so this one is 192.168.1.1.
    virtualisation.interfaces.eth0.assignIP = true;
    networking.useDHCP = false;
    networking.firewall.enable = false;
    environment.systemPackages = [
      pkgs.busybox
      pkgs.coredns
      pkgs.etcd
      pkgs.kubernetes
      runScenario
      (pkgs.callPackage ../../../go/package.nix { program = "slipway-fleet"; })
    ];
  };

  nodes.worker = worker 1;
  imports = lib.optional twoWorkers { nodes.worker2 = worker 2; };

  testScript = lib.optionalString narrate "serial_stdout_off()\n" + builtins.readFile ./scenario.py;
}
