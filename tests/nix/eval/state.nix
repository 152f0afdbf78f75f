{
  lib,
  pkgs,
  worker,
  ...
}:
let
  # The options that Slipway reads of impermanence and of preservation, which agree in these.
  locations = lib.mkOption {
    default = { };
    type = lib.types.attrsOf (
      lib.types.submodule (
        { name, ... }:
        let
          entries =
            key:
            lib.mkOption {
              default = [ ];
              type = lib.types.listOf (
                lib.types.coercedTo lib.types.str (path: { ${key} = path; }) lib.types.attrs
              );
            };
        in
        {
          options = {
            persistentStoragePath = lib.mkOption { default = name; };
            directories = entries "directory";
            files = entries "file";
          };
        }
      )
    );
  };

  machine = rootType: module: {
    imports = [
      worker
      module
      {
        options.environment.persistence = locations;
        options.preservation.preserveAt = locations;
        options.preservation.enable = lib.mkEnableOption "preservation";
      }
    ];
    fileSystems."/" = {
      device = "root";
      fsType = rootType;
    };
  };

  source =
    config:
    lib.mapNullable (mount: mount.what) (
      lib.findFirst (mount: mount.where == "/var/lib/slipway") null config.systemd.mounts
    );
  keptIn = folder: module: {
    inherit module;
    check =
      config:
      source config == folder && !lib.any (lib.hasInfix "/var/lib/slipway") config.warnings;
  };
  warned = module: {
    inherit module;
    warned = "Set services.slipway.persistentStorage";
  };
in
{
  "an ordinary root needs nothing" = keptIn null (machine "ext4" { });

  "impermanence keeps it" = keptIn "/mnt/@persist/var/lib/slipway" (
    machine "btrfs" { environment.persistence."/mnt/@persist".files = [ "/etc/machine-id" ]; }
  );
  "preservation keeps it" = keptIn "/state/var/lib/slipway" (
    machine "tmpfs" {
      preservation.enable = true;
      preservation.preserveAt."/state".directories = [ "/var/log" ];
    }
  );
  "of several places, it goes beside kubelet's" = keptIn "/persist/var/lib/slipway" (
    machine "tmpfs" {
      environment.persistence."/cache".directories = [ "/var/cache" ];
      environment.persistence.main = {
        persistentStoragePath = "/persist";
        directories = [ "/var/lib/kubelet" ];
      };
    }
  );
  "a place that is named" = keptIn "/nix/state/var/lib/slipway" (
    machine "tmpfs" { services.slipway.persistentStorage = "/nix/state/"; }
  );

  "a folder above it is kept already" = keptIn null (
    machine "tmpfs" { environment.persistence."/persist".directories = [ "/var/lib" ]; }
  );
  "/var is a disk" = keptIn null (
    machine "tmpfs" {
      environment.persistence."/persist".files = [ "/etc/machine-id" ];
      fileSystems."/var" = {
        device = "/dev/vdb";
        fsType = "ext4";
      };
    }
  );

  "a root in memory" = warned (machine "tmpfs" { });
  "a root that the initrd rolls back" = warned (
    machine "ext4" {
      boot.initrd.systemd.services.blank.serviceConfig.ExecStart =
        pkgs.writeShellScript "blank" "zfs rollback -r pool/root@blank";
    }
  );
  "places that cannot be told apart" = warned (
    machine "btrfs" {
      environment.persistence."/a".directories = [ "/var/log" ];
      environment.persistence."/b".directories = [ "/etc/ssh" ];
    }
  );
}
