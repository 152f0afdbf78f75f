{ lib, worker, ... }:
let
  with' = slipway: {
    imports = [ worker ];
    services = { inherit slipway; };
  };
  start = name: config: config.systemd.services.${name}.serviceConfig.ExecStart;
  typed = config: builtins.fromJSON config.environment.etc."slipway/flags.json".text;
in
{
  "a daemon that reboots on request has the gates" = {
    module = with' {
      reboot = {
        enable = true;
        acceptRequests = [ "reboot" ];
        gates.commands = [ "test $(cat /health) = 100%" ];
        gates.prometheus.url = "http://192.0.2.10:9090";
        gates.prometheus.ignoreAlerts = "^(A|B)$";
      };
    };
    check =
      config:
      lib.all (flag: lib.hasInfix flag (start "scuttle" config)) [
        ''"--accept-request=reboot"''
        ''"--gate-command=test $$(cat /health) = 100%%"''
        ''"--ignore-alerts=^(A|B)$$"''
      ]
      && (typed config).prometheus-url == "http://192.0.2.10:9090"
      && !(config.systemd.services.scuttle.serviceConfig ? SystemCallFilter);
  };

  "no request is taken, and nothing is rolled back, by default" = {
    module = with' { reboot.enable = true; };
    check =
      config:
      !lib.hasInfix "--accept-request" (start "scuttle" config)
      && !(config.systemd.services ? slipway-rollback);
  };

  "NixOS's etcd is asked, and the system has its versions" = {
    module = {
      imports = [ (with' { reboot.enable = true; }) ];
      services.etcd.enable = true;
    };
    check =
      config:
      (typed config).etcd-endpoint == "http://127.0.0.1:2379"
      && lib.hasInfix (builtins.toJSON {
        etcd = config.services.etcd.package.version;
        kubelet = config.services.slipway.kubelet.package.version;
      }) config.system.systemBuilderCommands;
  };

  "a rollback waits for no network, and boot counting waits for health" = {
    module = {
      imports = lib.singleton (with' {
        reboot.enable = true;
        reboot.rollback.enable = true;
      });
      boot.loader.systemd-boot.enable = true;
      boot.loader.systemd-boot.bootCounting.enable = true;
    };
    check =
      config:
      let
        inherit (config.systemd.services) slipway-boot-check slipway-rollback;
      in
      slipway-rollback.after ++ slipway-rollback.wants == [ ]
      && lib.hasSuffix ''"watch" "--within=600s"'' (start "slipway-rollback" config)
      && slipway-boot-check.requiredBy == [ "boot-complete.target" ]
      && slipway-boot-check.before == [ "boot-complete.target" ];
  };

  "a rollback without the lock" = {
    module = with' { reboot.rollback.enable = true; };
    refused = "rollback and acceptRequests need the fleet lock";
  };

  "alerts without a Prometheus" = {
    module = with' { reboot.gates.prometheus.onlyAlerts = "Ceph"; };
    refused = "no server to ask";
  };

  "the daemon, the commands and the timer share one group" = {
    module = with' {
      reboot = {
        enable = true;
        group = "gpu";
        slots = 3;
        healthCommands = [ "test $(df --output=pcent / | tail -1) != 100%" ];
        timer = {
          enable = true;
          windows = [ "Mon-Fri,Sun 22:00-04:00" ];
          timeZone = "Europe/Berlin";
        };
      };
    };
    check =
      config:
      lib.hasInfix ''"--lock-group=gpu" "--lock-slots=3"'' (start "scuttle" config)
      && (builtins.fromJSON config.environment.etc."slipway/flags.json".text).lock-group == "gpu"
      &&
        lib.hasSuffix
          ''"--if-needed" "--window=Mon-Fri,Sun 22:00-04:00" "--time-zone=Europe/Berlin"''
          (start "slipway-reboot" config)
      && lib.hasSuffix ''test $$(df --output=pcent / | tail -1) != 100%%"'' (
        start "slipway-return" config
      )
      && config.systemd.services.slipway-reboot.wantedBy == [ ]
      && config.systemd.timers ? slipway-reboot;
  };

  "nothing reboots by itself unless the timer is on" = {
    module = with' { reboot.enable = true; };
    check = config: !(config.systemd.timers ? slipway-reboot);
  };

  "a mistyped window" = {
    module = with' { reboot.timer.windows = [ "weekends 2-5" ]; };
    invalid = config: config.services.slipway.reboot.timer.windows;
  };

  "the timer without the lock" = {
    module = with' { reboot.timer.enable = true; };
    refused = "Set services.slipway.reboot.enable";
  };

  "the lock without the daemon" = {
    module = with' {
      reboot.enable = true;
      scuttle.enable = false;
    };
    refused = "Set services.slipway.scuttle.enable";
  };

  "the lock on a node that stays cordoned" = {
    module = with' {
      reboot.enable = true;
      scuttle.uncordon = false;
    };
    refused = "only once it is uncordoned";
  };

  "automatic upgrades that reboot by themselves" = {
    module = {
      imports = [ worker ];
      system.autoUpgrade.enable = true;
      system.autoUpgrade.allowReboot = true;
    };
    warned = "reboot.timer.enable";
  };
}
