# Settings with which containerd could not serve kubelet, or keep containers through a shutdown.
{ config, lib, ... }:
let
  cfg = config.services.slipway.containerd;
  inherit (config.virtualisation.containerd) settings;
  cri = settings.plugins."io.containerd.grpc.v1.cri";
in
{
  config = lib.mkIf cfg.enable {
    assertions = [
      {
        assertion = cri.containerd.runtimes.runc.options.SystemdCgroup or false;
        message = ''
          Slipway needs containerd's SystemdCgroup = true: it keeps containers alive during a
          shutdown through their systemd scopes. Remove the override from
          virtualisation.containerd.settings.
        '';
      }
      {
        assertion = !lib.any (lib.hasSuffix "cri") (settings.disabled_plugins or [ ]);
        message = ''
          kubelet cannot work without containerd's CRI plugin. Take it out of
          virtualisation.containerd.settings.disabled_plugins.
        '';
      }
    ];
  };
}
