# The bug that Slipway exists to end: nothing makes the network outlast the clean-up.
{ lib, ... }:
{
  services.slipway.scuttle.delete = true;

  systemd.targets.slipway-network.after = lib.mkForce [ ];

  systemd.services = {
    containerd.after = lib.mkForce [
      "dbus.service"
      "local-fs.target"
    ];
    kubelet.after = lib.mkForce [ "containerd.service" ];
    scuttle.after = lib.mkForce [
      "kubelet.service"
      "systemd-logind.service"
    ];
    scuttle-clear-pods.after = lib.mkForce [ "containerd.service" ];
  };

  systemd.units."cri-containerd-.scope".text = lib.mkForce ''
    [Unit]
    Conflicts=shutdown.target
    Before=scuttle.service scuttle-clear-pods.service shutdown.target
    After=containerd.service
  '';
}
