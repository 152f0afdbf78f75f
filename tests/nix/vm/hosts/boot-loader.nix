# QEMU always starts the first system. With this, the initrd goes on to the one that
# `switch-to-configuration boot` installed last.
{ pkgs, ... }:
{
  system.switch.enable = true;

  boot.loader.external = {
    enable = true;
    installHook = pkgs.writeShellScript "install-boot-entry" ''
      echo "$1" > /boot-entry
    '';
  };

  boot.initrd.systemd.services.lab-boot-entry = {
    requiredBy = [ "initrd-find-nixos-closure.service" ];
    before = [ "initrd-find-nixos-closure.service" ];
    unitConfig = {
      ConditionPathExists = "/sysroot/boot-entry";
      DefaultDependencies = false;
      RequiresMountsFor = "/sysroot/nix/store";
    };
    serviceConfig.Type = "oneshot";
    script = ''
      echo "$(< /proc/cmdline) init=$(< /sysroot/boot-entry)/init" > /run/cmdline
      mount --bind /run/cmdline /proc/cmdline
    '';
  };
}
