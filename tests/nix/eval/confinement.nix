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
  "every unit has a sandbox" = {
    module = everything;
    check = config: unconfined config == [ ];
  };

  "health commands run outside one" = {
    module = {
      imports = [ everything ];
      services.slipway.reboot.healthCommands = [ "zpool status -x" ];
    };
    check = config: unconfined config == [ "slipway-return" ];
  };
}
