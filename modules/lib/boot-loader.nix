# Where the boot loader keeps its entries, as the program reads it.
{ config, lib }:
let
  inherit (config.boot) loader;
in
if loader.systemd-boot.enable then
  {
    kind = "systemd-boot";
    path = loader.efi.efiSysMountPoint;
    entriesPath = loader.systemd-boot.xbootldrMountPoint;
  }
else if loader.grub.enable then
  {
    kind = "grub";
    inherit (lib.head (loader.grub.mirroredBoots ++ [ { path = "/boot"; } ])) path;
  }
else
  {
    kind = "profile";
    path = "/nix/var/nix/profiles/system";
  }
