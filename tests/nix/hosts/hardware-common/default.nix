# The guest has no boot loader. It gets the files of one, with Slipway's arguments in them.
{
  config,
  lib,
  options,
  ...
}:
let
  ours = import ../../render/ours.nix { inherit lib; };
  params = lib.concatLists (ours options.boot.kernelParams);
in
{
  boot.loader.systemd-boot.enable = true;

  lab.render = {
    units = map (mount: mount.name) config.systemd.mounts;
    files."/boot/loader/loader.conf" = "default nixos.conf\n";
    files."/boot/loader/entries/nixos.conf" = "options ${toString params}\n";
  };
}
