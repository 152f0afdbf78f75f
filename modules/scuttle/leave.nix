# Keeps kubelet stopped between `slipway leave`, which writes this file, and `slipway join`.
{ config, lib, ... }:
let
  cfg = config.services.slipway.scuttle;
  name = lib.removeSuffix ".service" cfg.kubeletService;
in
{
  config = lib.mkIf cfg.enable {
    systemd.services.${name}.unitConfig.ConditionPathExists = [ "!/var/lib/slipway/left" ];
  };
}
