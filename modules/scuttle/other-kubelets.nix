# Finds the unit, kubeconfig, name and socket of a kubelet that is not Slipway's.
{ config, lib, ... }:
let
  inherit (config.services) kubernetes k3s rke2;
  inherit (config.virtualisation) oci-containers;

  nixos = {
    kubeconfigPath = "${kubernetes.lib.mkKubeConfig "kubelet" kubernetes.kubelet.kubeconfig}";
    nodeName = kubernetes.kubelet.hostname;
    criSocket = kubernetes.kubelet.containerRuntimeEndpoint;
  };

  # Their containerd is a child of their own process.
  rancher = name: settings: unit: {
    kubeletService = unit;
    criService = unit;
    criSocket = "/run/k3s/containerd/containerd.sock";
    kubeconfigPath = "/var/lib/rancher/${name}/agent/kubelet.kubeconfig";
    inherit (settings) nodeName;
  };

  contained =
    container:
    let
      flag =
        name:
        lib.mapNullable (lib.removePrefix "--${name}=") (
          lib.findFirst (lib.hasPrefix "--${name}=") null container.cmd
        );
      onHost =
        path:
        let
          mount = lib.findFirst (
            parts:
            lib.length parts > 1
            && lib.hasPrefix "/" (lib.head parts)
            && lib.hasPrefix "${lib.elemAt parts 1}/" "${path}/"
          ) null (map (lib.splitString ":") container.volumes);
        in
        lib.mapNullable (parts: lib.head parts + lib.removePrefix (lib.elemAt parts 1) path) mount;
    in
    {
      kubeletService = container.serviceName;
      kubeconfigPath = lib.mapNullable onHost (flag "kubeconfig");
      nodeName = flag "hostname-override";
      criSocket = lib.mapNullable (url: onHost (lib.removePrefix "unix://" url)) (
        flag "container-runtime-endpoint"
      );
    };

  inContainer = !config.services.slipway.kubelet.enable && oci-containers.containers ? kubelet;

  found =
    if config.services.slipway.kubelet.enable then
      { }
    else if kubernetes.kubelet.enable then
      nixos
    else if k3s.enable then
      rancher "k3s" k3s "k3s.service"
    else if rke2.enable then
      rancher "rke2" rke2 "rke2-${rke2.role}.service"
    else if inContainer then
      contained oci-containers.containers.kubelet
    else
      { };

  containerScope = if oci-containers.backend == "docker" then "docker-.scope" else "libpod-.scope";
in
{
  services.slipway.scuttle =
    lib.genAttrs [ "kubeletService" "kubeconfigPath" "nodeName" "criService" "criSocket" ]
      (option: lib.mkIf (found.${option} or null != null) (lib.mkDefault found.${option}));

  # kubelet's container has a scope of its own, which systemd would stop as soon as a shutdown
  # begins.
  systemd.units = lib.mkIf (config.services.slipway.scuttle.enable && inContainer) {
    ${containerScope} = {
      overrideStrategy = "asDropin";
      text = ''
        [Unit]
        Before=scuttle.service ${config.services.slipway.scuttle.kubeletService}
      '';
    };
  };
}
