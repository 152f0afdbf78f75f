# CoreDNS forwards to the servers in kubelet's resolv.conf, so that file must have only upstreams.
{ config, lib, ... }:
let
  slipway = config.services.slipway;
  cfg = slipway.dns;
  file = cfg.kubeletResolvConf;
  rancher = import ../lib/rancher.nix { inherit config lib; };
  container = config.virtualisation.oci-containers.containers.${cfg.kubeletContainer};
in
{
  config = lib.mkIf cfg.enable {
    services.slipway.kubelet.settings.resolvConf = lib.mkDefault file;

    services.kubernetes.kubelet.extraConfig = lib.mkIf config.services.kubernetes.kubelet.enable {
      resolvConf = lib.mkDefault file;
    };

    systemd.services = lib.mkMerge [
      (lib.mkIf config.services.kubernetes.kubelet.enable {
        kubelet.after = [ "nss-lookup.target" ];
      })
      (lib.optionalAttrs (rancher != null) {
        ${rancher.service} = {
          after = [ "nss-lookup.target" ];
          environment.${rancher.variable "resolv-conf"} = lib.mkDefault file;
        };
      })
      (lib.mkIf (cfg.kubeletContainer != null) {
        ${container.serviceName}.after = [ "nss-lookup.target" ];
      })
    ];

    virtualisation.oci-containers.containers = lib.mkIf (cfg.kubeletContainer != null) {
      ${cfg.kubeletContainer} = {
        # The folder, because a mount of the file would not follow a rename over it.
        volumes = [ "${dirOf file}:${dirOf file}:ro" ];
        cmd = lib.mkAfter [ "--resolv-conf=${file}" ];
      };
    };
  };
}
