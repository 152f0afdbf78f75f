# Each boot empties /var/lib but for the lab's secrets, as a root in memory would. Once there is a
# file /forget, it empties the persistent storage too.
{ config, ... }:
{
  lab.render.units = [ "wipe.service" ] ++ map (mount: mount.name) config.systemd.mounts;

  services.slipway = {
    persistentStorage = "/persist";
    reboot.enable = true;
  };

  systemd.services.wipe = {
    wantedBy = [ "local-fs.target" ];
    after = [ "systemd-remount-fs.service" ];
    before = [
      "local-fs.target"
      "slipway-keep-state.service"
      "var-lib-slipway.mount"
    ];
    unitConfig.DefaultDependencies = false;
    serviceConfig = {
      Type = "oneshot";
      RemainAfterExit = true;
    };
    script = ''
      mkdir -p /var/lib
      find /var/lib -mindepth 1 -maxdepth 1 ! -name secrets ! -name systemd -exec rm -rf {} +
      if [ -e /forget ]; then rm -rf /persist; fi
      # The lab's guest is no NixOS.
      test -e /run/booted-system || mkdir /run/booted-system
    '';
  };
}
