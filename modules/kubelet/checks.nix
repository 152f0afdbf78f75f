# Configurations in which kubelet would not start, or would stop at a deploy.
{ config, lib, ... }:
let
  cfg = config.services.slipway.kubelet;
  unit = config.systemd.services.kubelet;
  rancher = import ../lib/rancher.nix { inherit config lib; };

  labelWord = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
  isLabel =
    key: value:
    builtins.match "([a-z0-9.-]+/)?${labelWord}" key != null
    && builtins.match "(${labelWord})?" value != null;

  # kubelet exits when it is given a label in Kubernetes' own namespaces, but for these.
  mayLabel =
    key:
    builtins.match "(.*\\.)?(kubernetes|k8s)\\.io/.*" key == null
    || builtins.match "(.*\\.)?(kubelet|node)\\.kubernetes\\.io/.*" key != null
    || builtins.match "(beta\\.)?kubernetes\\.io/(hostname|arch|os|instance-type)" key != null
    ||
      builtins.match "(topology|failure-domain\\.beta)\\.kubernetes\\.io/(zone|region)" key != null;
in
{
  config = lib.mkIf cfg.enable {
    warnings = lib.optional (!cfg.settings ? clusterDNS) ''
      Pods on this node will not resolve Services. Set services.slipway.kubelet.settings.clusterDNS
      to the address of the Service kube-system/kube-dns, or to [ ] if the cluster has no DNS.
    '';

    assertions = [
      {
        assertion = !config.services.kubernetes.kubelet.enable && rancher == null;
        message = ''
          This machine would run two kubelets: Slipway's, and that of services.kubernetes, k3s or
          RKE2. Turn one off. To keep the other, set only services.slipway.scuttle.enable.
        '';
      }
      {
        assertion = cfg.settings.cgroupDriver == "systemd";
        message = ''
          kubelet's cgroupDriver must be "systemd", as containerd's is. Remove
          services.slipway.kubelet.settings.cgroupDriver.
        '';
      }
      {
        assertion =
          (config.swapDevices != [ ] || config.zramSwap.enable)
          -> !(cfg.settings.failSwapOn or true);
        message = ''
          kubelet refuses to start on a machine with swap. Remove the swap, or set
          services.slipway.kubelet.settings.failSwapOn = false.
        '';
      }
      {
        assertion =
          lib.intersectLists (unit.requires ++ unit.bindsTo ++ unit.partOf) [
            "containerd.service"
            "local-fs.target"
            "remote-fs.target"
          ] == [ ];
        message = ''
          kubelet.service requires, or is bound to, a unit that a deploy stops (containerd.service,
          local-fs.target or remote-fs.target), and would stop with it. Use wants and after.
        '';
      }
    ]
    ++ lib.concatLists (
      lib.mapAttrsToList (key: value: [
        {
          assertion = isLabel key value;
          message = ''
            services.slipway.kubelet.labels: "${key}=${value}" is not a valid label. Use at most 63
            letters, digits, dots, dashes and underscores, with a letter or digit at each end.
          '';
        }
        {
          assertion = mayLabel key;
          message = ''
            services.slipway.kubelet.labels: kubelet may not set "${key}", and would exit. Use a
            prefix of your own or node.kubernetes.io/, or set the label with kubectl.
          '';
        }
      ]) cfg.labels
    );
  };
}
