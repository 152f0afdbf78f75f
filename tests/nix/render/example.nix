# What the example fleet's control plane runs, and how a worker first reaches it: { path = file; }.
{ nixpkgs, pkgs }:
let
  inherit (pkgs) lib;

  evaluate =
    name:
    (import "${nixpkgs}/nixos/lib/eval-config.nix" {
      system = null;
      modules = [
        ../../../modules
        (import ../../../hosts/machines.nix).${name}.module
        {
          networking.hostName = name;
          nixpkgs = { inherit pkgs; };
          system.stateVersion = "26.05";
        }
      ];
    }).config;

  config = evaluate "control-plane";
  inherit (config.services) kubernetes;
  inherit (config.systemd) services;
  apiserver = services.kube-apiserver;

  storeFile = path: text: { ${builtins.unsafeDiscardStringContext (lib.trim "${path}")} = text; };
  script = path: text: storeFile path "#!/usr/bin/env bash\nset -e\n\n${text}";
  kubeconfig =
    name: settings:
    let
      file = kubernetes.lib.mkKubeConfig name settings.kubeconfig;
    in
    storeFile file file.text;

  units = [
    "etcd"
    "fleet-secrets"
    "kube-apiserver"
    "kube-controller-manager"
    "kube-scheduler"
  ];
  unitFile = name: {
    "/etc/systemd/system/${name}.service" = config.systemd.units."${name}.service".text;
  };

  users = lib.intersectLists (lib.attrNames config.users.users) [
    "etcd"
    "kubernetes"
  ];
  account = index: name: "${name}:x:${toString (900 + index)}:${toString (900 + index)}:::\n";

  etcdFolder = path: rule: "d ${path} ${rule.d.mode} ${rule.d.user}";
  folders =
    lib.filter (lib.hasPrefix "d ${kubernetes.dataDir} ") config.systemd.tmpfiles.rules
    ++ lib.mapAttrsToList etcdFolder config.systemd.tmpfiles.settings."10-etcd";

  bootstrap = "slipway/bootstrap-kubeconfig";
in
lib.mapAttrs (_: text: { inherit text; }) (
  lib.mergeAttrsList (
    map unitFile units
    ++ [
      (kubeconfig "kube-controller-manager" kubernetes.controllerManager)
      (kubeconfig "kube-scheduler" kubernetes.scheduler)
      (script services.fleet-secrets.serviceConfig.ExecStart services.fleet-secrets.script)
      (script (toString apiserver.serviceConfig.ExecStartPost) apiserver.postStart)
      {
        "/etc/passwd" = "root:x:0:0:::\n" + lib.concatImapStrings account users;
        "/etc/tmpfiles.d/folders.conf" = lib.concatLines folders;
        "/etc/${bootstrap}" = (evaluate "worker-1").environment.etc.${bootstrap}.text;
      }
    ]
  )
)
