# Stands in for a machine whose own files have not been copied. It evaluates, but does not build:
# a guess at the disks or the network would leave the machine unreachable.
{ config, pkgs, ... }:
let
  name = config.networking.hostName;
  message = ''
    ${name} has no hardware and network configuration. Copy its /etc/nixos/* to machines/${name}/,
    so that there is a machines/${name}/configuration.nix, and `git add` the files.
  '';
in
{
  warnings = [ message ];

  system.checks = [
    (pkgs.runCommandLocal "${name}-lacks-its-own-configuration" { inherit message; } ''
      echo "$message" >&2
      exit 1
    '')
  ];

  boot.loader.grub.enable = false;
  fileSystems."/" = {
    device = "none";
    fsType = "ext4";
  };
  system.stateVersion = "26.05";
}
