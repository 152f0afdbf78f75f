# Writes the versions of Kubernetes and etcd into the system, where they can be read before it runs,
# and beside them its boot loader.
{ config, lib, ... }:
let
  inherit (config.services)
    etcd
    k3s
    kubernetes
    rke2
    slipway
    ;

  bundle = lib.findFirst (service: service.enable) null [
    k3s
    rke2
  ];
  versionIf = runs: service: if runs then service.package.version or null else null;

  version =
    program: default:
    lib.mkOption {
      type = lib.types.nullOr (lib.types.strMatching "v?[0-9]+\\.[0-9]+[-+.A-Za-z0-9]*");
      default = lib.findFirst (text: lib.match "v?[0-9]+\\.[0-9]+.*" (toString text) != null) null (
        default
      );
      defaultText = lib.literalMD "That of its package, if NixOS runs it";
      example = "1.36.2";
      description = ''
        The version of ${program} in this system. A new one is a reason for a reboot, and limits a
        roll and a rollback.
      '';
    };

  known = lib.filterAttrs (_: value: value != null) slipway.reboot.versions;
  bootLoader = import ../lib/boot-loader.nix { inherit config lib; };
in
{
  options.services.slipway.reboot.versions = {
    kubelet = version "kubelet" [
      (versionIf slipway.kubelet.enable slipway.kubelet)
      (versionIf kubernetes.kubelet.enable kubernetes)
      (versionIf (bundle != null) bundle)
    ];

    apiServer = version "the API server" [
      (versionIf kubernetes.apiserver.enable kubernetes)
      (versionIf (bundle != null && bundle.role == "server") bundle)
    ];

    etcd = version "etcd" [ (versionIf etcd.enable etcd) ];
  };

  config.system.systemBuilderCommands = lib.mkIf slipway.scuttle.enable ''
    echo ${lib.escapeShellArg (builtins.toJSON known)} > $out/slipway-versions.json
    echo ${lib.escapeShellArg (builtins.toJSON bootLoader)} > $out/slipway-boot-loader.json
  '';
}
