# Takes turns to reboot, and is healthy only when a scenario says so.
{
  services.slipway = {
    reboot = {
      enable = true;
      healthCommands = [ "test -e /run/healthy" ];
    };
    scuttle.drainTimeout = 600;
  };
}
