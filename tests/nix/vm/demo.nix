# `nix run .#demo`: TestReboot, narrated, in two NixOS virtual machines. It needs no root.
{ pkgs }:
let
  test = import ./scenario.nix {
    inherit pkgs;
    name = "TestReboot";
    host = ../hosts/worker.nix;
    narrate = true;
  };
in
pkgs.writeShellApplication {
  name = "slipway-demo";
  runtimeInputs = [ pkgs.coreutils ];
  text = ''
    echo "==> Booting two NixOS machines: a control plane and a worker"
    if [[ ! -w /dev/kvm ]]; then
      echo "    This user cannot open /dev/kvm, so they are emulated, which is many times slower."
    fi

    # The driver would keep the machines' disks in XDG_RUNTIME_DIR, which is small and in memory.
    state=$(mktemp -d)
    trap 'rm -rf "$state"' EXIT
    XDG_RUNTIME_DIR=$state TMPDIR=$state \
      ${pkgs.lib.getExe test.driver} --output_directory "$state"
  '';
  meta.description = "Reboots a NixOS worker in a virtual machine, and prints what happened";
}
