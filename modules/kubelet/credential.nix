# How kubelet reaches the API server, and proves who it is.
{ config, lib, ... }:
let
  cfg = config.services.slipway.kubelet;
  inherit (import ../lib/types.nix { inherit lib; }) secretFile;

  bootstraps = cfg.bootstrap.tokenFile != null || cfg.bootstrap.kubeconfigFile != null;
  bootstrapPath = lib.defaultTo "/etc/slipway/bootstrap-kubeconfig" cfg.bootstrap.kubeconfigFile;

  given = lib.filter (name: lib.getAttrFromPath (lib.splitString "." name) cfg != null) [
    "kubeconfigFile"
    "certFile"
    "bootstrap.tokenFile"
    "bootstrap.kubeconfigFile"
  ];

  needsServer = cfg.certFile != null || cfg.bootstrap.tokenFile != null;

  kubeconfigFor = user: {
    text = builtins.toJSON {
      apiVersion = "v1";
      kind = "Config";
      current-context = "node";
      clusters = lib.singleton {
        name = "cluster";
        cluster = {
          inherit (cfg) server;
          certificate-authority = cfg.caFile;
        };
      };
      users = lib.singleton {
        name = "node";
        inherit user;
      };
      contexts = lib.singleton {
        name = "node";
        context = {
          cluster = "cluster";
          user = "node";
        };
      };
    };
  };

  secretOption =
    description:
    lib.mkOption {
      type = lib.types.nullOr secretFile;
      default = null;
      inherit description;
    };
in
{
  options.services.slipway.kubelet = {
    server = lib.mkOption {
      type = lib.types.nullOr (lib.types.strMatching "https://.+");
      default = null;
      example = "https://192.0.2.10:6443";
      description = "The API server's URL, for use with `certFile` or `bootstrap.tokenFile`.";
    };

    caFile = lib.mkOption {
      type = lib.types.nullOr lib.types.path;
      default = null;
      description = ''
        The cluster's CA certificate. kubelet trusts the API server by it, and accepts the API
        server's client certificate by it.
      '';
    };

    certFile = secretOption ''
      kubelet's client certificate, for `system:node:<name>` in the group `system:nodes`.
    '';
    keyFile = secretOption "The key of `certFile`.";
    kubeconfigFile = secretOption "A ready kubeconfig with kubelet's credential.";

    bootstrap = {
      tokenFile = secretOption ''
        A file with a bootstrap token. kubelet trades it for a certificate, and renews that by
        itself.
      '';
      kubeconfigFile = secretOption "A ready kubeconfig for TLS bootstrap.";
    };

    kubeconfigPath = lib.mkOption {
      type = lib.types.str;
      readOnly = true;
      default =
        if cfg.kubeconfigFile != null then
          cfg.kubeconfigFile
        else if bootstraps then
          "/var/lib/kubelet/kubeconfig"
        else
          "/etc/slipway/kubeconfig";
      defaultText = lib.literalMD "follows from the credential";
      description = "Where kubelet's kubeconfig is, or will be after TLS bootstrap.";
    };
  };

  config = lib.mkIf cfg.enable {
    services.slipway.kubelet = {
      extraArgs = lib.mkBefore (
        [ "--kubeconfig=${cfg.kubeconfigPath}" ]
        ++ lib.optional bootstraps "--bootstrap-kubeconfig=${bootstrapPath}"
      );
      settings = {
        rotateCertificates = lib.mkDefault bootstraps;
        authentication = lib.mkIf (cfg.caFile != null) {
          x509.clientCAFile = lib.mkDefault "${cfg.caFile}";
        };
      };
    };

    environment.etc = {
      "slipway/kubeconfig" = lib.mkIf (cfg.certFile != null) (kubeconfigFor {
        client-certificate = cfg.certFile;
        client-key = cfg.keyFile;
      });
      "slipway/bootstrap-kubeconfig" = lib.mkIf (cfg.bootstrap.tokenFile != null) (kubeconfigFor {
        inherit (cfg.bootstrap) tokenFile;
      });
    };

    systemd.services.kubelet.restartTriggers =
      lib.optional (cfg.certFile != null)
        config.environment.etc."slipway/kubeconfig".text;

    assertions = [
      {
        assertion = given != [ ];
        message = ''
          services.slipway.kubelet has no credential. Set one of bootstrap.tokenFile,
          bootstrap.kubeconfigFile, certFile with keyFile, or kubeconfigFile.
        '';
      }
      {
        assertion = lib.length given <= 1;
        message = ''
          services.slipway.kubelet has several credentials: ${lib.concatStringsSep ", " given}. Keep
          one.
        '';
      }
      {
        assertion = (cfg.certFile == null) == (cfg.keyFile == null);
        message = "services.slipway.kubelet.certFile and keyFile work only together. Set both.";
      }
      {
        assertion = needsServer -> cfg.server != null && cfg.caFile != null;
        message = ''
          services.slipway.kubelet cannot find or trust the API server with this credential alone.
          Set services.slipway.kubelet.server and caFile.
        '';
      }
    ];
  };
}
