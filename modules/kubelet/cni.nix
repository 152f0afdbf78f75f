{
  config,
  lib,
  pkgs,
  ...
}:
let
  slipway = config.services.slipway;
  cfg = slipway.kubelet.cni;

  binDir = "/opt/cni/bin";
  confDir = "/etc/cni/net.d";

  referencePlugins = [
    "bandwidth"
    "bridge"
    "firewall"
    "host-local"
    "loopback"
    "portmap"
    "ptp"
    "tuning"
  ];
in
{
  options.services.slipway.kubelet.cni = {
    plugins = lib.mkOption {
      type = lib.types.attrsOf (lib.types.nullOr lib.types.path);
      default = { };
      example = lib.literalExpression ''
        { flannel = lib.getExe pkgs.cni-plugin-flannel; tuning = null; }
      '';
      description = ''
        CNI programs to link into `${binDir}`, which stays writable and keeps what Cilium or Calico
        install there. These are linked unless set to null:
        ${lib.concatStringsSep ", " referencePlugins}.
      '';
    };

    networks = lib.mkOption {
      type = lib.types.attrsOf (pkgs.formats.json { }).type;
      default = { };
      example = lib.literalExpression ''
        { "10-pods.conflist" = { cniVersion = "1.0.0"; name = "pods"; plugins = [ ]; }; }
      '';
      description = ''
        CNI configuration by file name, for `${confDir}`, which stays writable. Leave it empty when
        a CNI agent writes its own.
      '';
    };
  };

  config = lib.mkIf slipway.kubelet.enable {
    services.slipway.kubelet.cni.plugins = lib.genAttrs referencePlugins (
      name: lib.mkDefault "${pkgs.cni-plugins}/bin/${name}"
    );

    virtualisation.containerd.settings.plugins."io.containerd.grpc.v1.cri".cni = {
      bin_dir = binDir;
      conf_dir = confDir;
    };

    systemd.tmpfiles.settings.slipway-cni = {
      ${binDir}.d.mode = "0755";
      ${confDir}.d.mode = "0755";
    }
    // lib.mapAttrs' (
      name: program: lib.nameValuePair "${binDir}/${name}" { "L+".argument = "${program}"; }
    ) (lib.filterAttrs (_: program: program != null) cfg.plugins);

    # Copies, because agents read this directory from containers that cannot see the store.
    environment.etc = lib.mapAttrs' (
      name: network:
      lib.nameValuePair "cni/net.d/${name}" {
        text = builtins.toJSON network;
        mode = "0644";
      }
    ) cfg.networks;
  };
}
