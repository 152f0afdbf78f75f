# What the kernel must allow on a Kubernetes node.
{ config, lib, ... }:
let
  cfg = config.services.slipway.kubelet;

  # Two definitions of a sysctl at one priority conflict even when equal. This lies between NixOS's
  # defaults and a plain definition.
  preferred = lib.mkOverride 900;
in
{
  options.services.slipway.kubelet = {
    conventionalPaths = lib.mkOption {
      type = lib.types.bool;
      default = false;
      description = ''
        Whether to link `/usr/local/bin` to the system's programs, for pods such as Longhorn's that
        enter the host and look for `iscsiadm` or `mount` in the usual places.
      '';
    };
  };

  config = lib.mkIf cfg.enable {
    boot.kernelModules = [
      "br_netfilter"
      "overlay"
    ];

    boot.kernel.sysctl = {
      "net.bridge.bridge-nf-call-ip6tables" = preferred 1;
      "net.bridge.bridge-nf-call-iptables" = preferred 1;
      "net.ipv4.ip_forward" = preferred 1;
    };

    systemd.tmpfiles.settings.slipway-paths = lib.mkIf cfg.conventionalPaths {
      "/usr/local/bin".L.argument = "/run/current-system/sw/bin";
    };
  };
}
