# What the firewall must allow on a Kubernetes node.
{ config, lib, ... }:
let
  cfg = config.services.slipway.kubelet;

  nodePorts = lib.optional cfg.openNodePorts {
    from = 30000;
    to = 32767;
  };
in
{
  options.services.slipway.kubelet = {
    openFirewall = lib.mkOption {
      type = lib.types.bool;
      default = true;
      description = "Whether to open kubelet's port, through which the API server fetches logs and runs `exec`.";
    };

    openNodePorts = lib.mkOption {
      type = lib.types.bool;
      default = false;
      description = "Whether to open the TCP and UDP ports of NodePort services, 30000 to 32767.";
    };
  };

  config = lib.mkIf cfg.enable {
    networking.firewall = {
      allowedTCPPorts = lib.optional cfg.openFirewall (cfg.settings.port or 10250);
      allowedTCPPortRanges = nodePorts;
      allowedUDPPortRanges = nodePorts;
      # The strict check drops pod traffic that returns by another interface.
      checkReversePath = lib.mkDefault "loose";
    };
  };
}
