# A kubelet whose unit is not Slipway's, and has containerd as its child, as k3s's does.
{ config, pkgs, ... }:
let
  inherit (config.services.slipway) kubelet;
in
{
  lab.render.units = [ "bundle.service" ];

  services.slipway.scuttle = {
    kubeletService = "bundle";
    criService = "bundle";
    delete = true;
  };

  systemd.services = {
    containerd.enable = false;
    kubelet.enable = false;
    slipway-images.after = [ "bundle.service" ];

    bundle = {
      wantedBy = [ "multi-user.target" ];
      wants = [ "network-online.target" ];
      after = [ "network-online.target" ];
      path = config.systemd.services.kubelet.path ++ [
        pkgs.containerd
        pkgs.runc
      ];
      serviceConfig = {
        ExecStart = toString [
          "/bin/sh -c 'containerd --config ${config.virtualisation.containerd.args.config} &"
          "runtime=$$!;"
          "until ctr version; do sleep 1; done;"
          "${kubelet.package}/bin/kubelet --config=/etc/slipway/kubelet.json"
          "--hostname-override=${kubelet.nodeName} ${toString kubelet.extraArgs} &"
          ''trap "kill $$runtime $$!; wait; exit" TERM; wait' ''
        ];
        ExecStartPost = "/bin/sh -c 'until ctr version; do sleep 1; done'";
        TimeoutStartSec = 600;
        Delegate = true;
        KillMode = "process";
      };
    };
  };
}
