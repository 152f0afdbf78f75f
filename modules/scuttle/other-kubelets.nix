# Finds the unit, kubeconfig, name and socket of a kubelet that is not Slipway's.
{
  config,
  lib,
  options,
  ...
}:
let
  inherit (config.services) kubernetes;
  inherit (config.virtualisation) oci-containers;
  cfg = config.services.slipway.scuttle;
  commandLine = import ../lib/command-line.nix { inherit lib; };
  rancher = import ../lib/rancher.nix { inherit config lib; };

  # A value may also be a variable or a specifier, which only the machine can expand.
  ifMatching = pattern: text: if builtins.match pattern (toString text) != null then text else null;
  asPath = ifMatching "(unix://)?/[^$%]+";
  asName = name: ifMatching "[a-z0-9]([-a-z0-9.]*[a-z0-9])?" (lib.mapNullable lib.toLower name);

  unitBehind = socket: if lib.hasInfix "crio" socket then "crio.service" else "containerd.service";

  nixos = {
    kubeconfigPath = "${kubernetes.lib.mkKubeConfig "kubelet" kubernetes.kubelet.kubeconfig}";
    nodeName = kubernetes.kubelet.hostname;
    criSocket = kubernetes.kubelet.containerRuntimeEndpoint;
  };

  # Their containerd is a child of their own process, unless they are given another's socket.
  ranchers =
    let
      unit = "${rancher.service}.service";
      external = asPath (rancher.setting "container-runtime-endpoint");
      moved = asPath (rancher.setting "data-dir");
      dataDir = lib.defaultTo "/var/lib/rancher/${rancher.name}" moved;
    in
    {
      bundled = true;
      kubeletService = unit;
      criService = if external == null then unit else unitBehind external;
      criSocket = lib.defaultTo "/run/k3s/containerd/containerd.sock" external;
      kubeconfigPath = "${lib.removeSuffix "/" dataDir}/agent/kubelet.kubeconfig";
      nodeName = asName (rancher.setting "node-name");
    };

  # A unit of the operator's own. kubeadm's takes most of its flags from files and variables.
  handWritten =
    let
      command = commandLine.ofService (
        config.systemd.services.${lib.removeSuffix ".service" cfg.kubeletService} or { }
      );
      flag = name: commandLine.flag name command;
      isKubeadms = lib.any (sign: lib.hasInfix sign command) [
        "kubeadm"
        "KUBELET_KUBEADM_ARGS"
        "KUBELET_KUBECONFIG_ARGS"
        "/etc/kubernetes/"
      ];
      criSocket = asPath (flag "container-runtime-endpoint");
    in
    {
      inherit criSocket;
      kubeconfigPath = lib.defaultTo (if isKubeadms then "/etc/kubernetes/kubelet.conf" else null) (
        asPath (flag "kubeconfig")
      );
      nodeName = asName (flag "hostname-override");
      criService = lib.mapNullable unitBehind criSocket;
    };

  contained =
    container:
    let
      flag = name: commandLine.flag name container.cmd;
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
    else if rancher != null then
      ranchers
    else if inContainer then
      contained oci-containers.containers.kubelet
    else
      handWritten;

  # Not mkIf, whose condition would be read even where the operator gives a value. The kubelet's
  # flags may come from that.
  foundOrDefault =
    option:
    lib.mkOverride 1400 (
      lib.defaultTo options.services.slipway.scuttle.${option}.default (found.${option} or null)
    );

  containerScope = if oci-containers.backend == "docker" then "docker-.scope" else "libpod-.scope";
in
{
  services.slipway.scuttle = lib.genAttrs [
    "bundled"
    "criService"
    "criSocket"
    "kubeconfigPath"
    "kubeletService"
    "nodeName"
  ] foundOrDefault;

  # kubelet's container has a scope of its own, which systemd would stop as soon as a shutdown
  # begins.
  systemd.units = lib.mkIf (cfg.enable && inContainer) {
    ${containerScope} = {
      overrideStrategy = "asDropin";
      text = ''
        [Unit]
        Before=scuttle.service ${cfg.kubeletService}
      '';
    };
  };
}
