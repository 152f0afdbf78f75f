{ lib, ... }:
let
  day = "(Mon|Tue|Wed|Thu|Fri|Sat|Sun)";
  days = "${day}(-${day})?";
  time = "([01][0-9]|2[0-3]):[0-5][0-9]";
  window = lib.types.strMatching "(${days}(,${days})* )?${time}-(${time}|24:00)" // {
    description = "window, like \"02:00-05:00\" or \"Mon-Fri,Sun 22:00-04:00\"";
  };
in
{
  options.services.slipway.reboot = {
    enable = lib.mkEnableOption (
      "taking turns to reboot, through the lock of `manifests/reboot-lock.yaml`"
    );

    group = lib.mkOption {
      type = lib.types.strMatching "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
      default = "default";
      description = ''
        The nodes with which this one takes turns. Control planes are always a group of their own,
        with one slot.
      '';
    };

    slots = lib.mkOption {
      type = lib.types.ints.positive;
      default = 1;
      description = "How many nodes of the group may be away at once.";
    };

    acceptRequests = lib.mkOption {
      type = lib.types.listOf (
        lib.types.enum [
          "reboot"
          "power-off"
        ]
      );
      default = [ ];
      example = [ "reboot" ];
      description = ''
        What `slipway-fleet`, and so anyone who may patch this Node, can ask of it: `reboot` for
        `roll`, and `power-off` for `down`.
      '';
    };

    healthCommands = lib.mkOption {
      type = lib.types.listOf lib.types.nonEmptyStr;
      default = [ ];
      example = [ "zpool status -x | grep -q healthy" ];
      description = ''
        Shell commands that must pass after a reboot, each within a minute, before the next node may
        go. They run once the node is uncordoned: `scuttle.uncordonChecks` run before.
      '';
    };

    postpone = {
      pods = lib.mkOption {
        type = lib.types.listOf lib.types.nonEmptyStr;
        default = [ ];
        example = [ "backups:app=restic" ];
        description = ''
          Pods that put off `slipway reboot` and the timer while they run on the node, written as in
          `scuttle.evictLast`. Nothing is cordoned meanwhile.
        '';
      };

      annotated = lib.mkOption {
        type = lib.types.bool;
        default = false;
        description = ''
          Whether pods marked `karpenter.sh/do-not-disrupt` or
          `cluster-autoscaler.kubernetes.io/safe-to-evict=false` put it off too.
        '';
      };

      days = lib.mkOption {
        type = lib.types.ints.between 1 30;
        default = 7;
        description = "After how many days the reboot goes ahead in spite of them.";
      };
    };

    timer = {
      enable = lib.mkEnableOption (
        "rebooting by itself for a new kernel, initrd, modules, arguments, Kubernetes or etcd"
      );

      calendar = lib.mkOption {
        type = lib.types.nonEmptyStr;
        default = "*:0/10";
        description = ''
          When to check, as a systemd calendar event. Each node adds up to five minutes.
        '';
      };

      windows = lib.mkOption {
        type = lib.types.listOf window;
        default = [ ];
        example = [ "Sat,Sun 02:00-05:00" ];
        description = ''
          When a reboot may begin; with none, always. A window that passes midnight belongs to the
          day it starts on.
        '';
      };

      timeZone = lib.mkOption {
        type = lib.types.nullOr (lib.types.strMatching "[A-Za-z0-9_+/-]+");
        default = null;
        example = "Europe/Berlin";
        description = "The time zone of the windows, if it is not the machine's.";
      };
    };
  };
}
