{ lib, worker, ... }:
let
  unconfined =
    config:
    lib.attrNames (
      lib.filterAttrs (
        name: unit:
        builtins.match "(scuttle|slipway).*" name != null
        && !(unit.serviceConfig ? SystemCallFilter)
      ) config.systemd.services
    );
  withSystemPath =
    config:
    lib.filter (name: lib.elem "/run/current-system/sw" config.systemd.services.${name}.path) [
      "scuttle"
      "scuttle-clear-pods"
      "slipway-reboot"
      "slipway-return"
    ];
  frees = units: slipway: {
    module = {
      imports = [ everything ];
      services = { inherit slipway; };
    };
    check = config: unconfined config == units && withSystemPath config == units;
  };
  everything = {
    imports = [ worker ];
    services.slipway = {
      reboot.enable = true;
      hardware.enable = true;
      hardware.hugepages."2Mi".count = 16;
      addons.enable = true;
      addons.kubeconfig = "/var/lib/secrets/admin.conf";
      dns.enable = true;
      kubelet.settings.clusterDNS = [ "10.96.0.10" ];
      containerd.registries."registry.example.org".credentialsFile = "/var/lib/secrets/registry";
    };
  };
in
{
  "every unit has a sandbox" = frees [ ] { };

  "health commands run outside one" = frees [ "slipway-return" ] {
    reboot.healthCommands = [ "zpool status -x" ];
  };

  "hooks run outside one" = frees [ "scuttle" "slipway-reboot" ] {
    scuttle.hooks.noout.run = "ceph osd set noout";
  };

  "uncordon checks run outside one" = frees [ "scuttle" "slipway-reboot" "slipway-return" ] {
    scuttle.uncordonChecks = [ "zpool status -x" ];
  };

  "every unit of the lifecycle can write the state" = {
    module = everything;
    check =
      config:
      lib.all (name: config.systemd.services.${name}.serviceConfig.StateDirectory == "slipway") [
        "scuttle"
        "scuttle-clear-pods"
        "slipway-reboot"
        "slipway-return"
      ];
  };
}
