# kubelet cannot start.
{
  services.slipway.kubelet.extraArgs = [ "--no-such-flag" ];
  services.slipway.reboot.rollback.within = 60;
}
