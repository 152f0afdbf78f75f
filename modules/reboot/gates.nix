# What holds a reboot by choice, besides the fleet lock.
{ config, lib, ... }:
let
  inherit (config.services) etcd;
  inherit (config.services.kubernetes) apiserver;
  cfg = config.services.slipway.reboot.gates;

  url = lib.types.strMatching "https?://[^/[:space:]][^[:space:]]*" // {
    description = "URL, like \"https://192.0.2.10:9090\"";
  };

  # The API server's certificate is known to be one that etcd takes from a client.
  client = if apiserver.enable && apiserver.etcd.certFile != null then apiserver.etcd else etcd;

  etcdFile =
    description: fromNixOS: defaultText:
    lib.mkOption {
      type = lib.types.nullOr lib.types.nonEmptyStr;
      default = if etcd.enable then lib.mapNullable (path: "${path}") fromNixOS else null;
      defaultText = lib.literalMD defaultText;
      inherit description;
    };

  pattern =
    description: example:
    lib.mkOption {
      type = lib.types.nullOr lib.types.nonEmptyStr;
      default = null;
      inherit description example;
    };
in
{
  options.services.slipway.reboot.gates = {
    countNotReady = lib.mkOption {
      type = lib.types.bool;
      default = false;
      description = ''
        Whether a worker's timer and `slipway reboot` count Nodes that are not Ready against the
        slots. Control planes and `slipway-fleet roll` always do.
      '';
    };

    commands = lib.mkOption {
      type = lib.types.listOf lib.types.nonEmptyStr;
      default = [ ];
      example = [ "ceph health | grep -q HEALTH_OK" ];
      description = "Shell commands that must pass, each within a minute, before a reboot begins.";
    };

    prometheus = {
      url = lib.mkOption {
        type = lib.types.nullOr url;
        default = null;
        example = "http://192.0.2.10:9090";
        description = "A Prometheus whose alerts hold a reboot. So does one that cannot be asked.";
      };

      ignoreAlerts = pattern "A regular expression for the names of alerts that hold nothing." (
        "^(KubeJobFailed|CPUThrottlingHigh)$"
      );

      onlyAlerts = pattern "A regular expression for the names of the only alerts that hold it." (
        "^(Ceph|Etcd)"
      );

      firingOnly = lib.mkOption {
        type = lib.types.bool;
        default = false;
        description = "Whether alerts that are only pending hold nothing.";
      };
    };

    etcd = {
      endpoint = lib.mkOption {
        type = lib.types.nullOr url;
        default = if etcd.enable then lib.head (etcd.advertiseClientUrls ++ [ null ]) else null;
        defaultText = lib.literalMD "The first of `services.etcd.advertiseClientUrls`, if it runs";
        example = "https://127.0.0.1:2379";
        description = ''
          This machine's own etcd member, which is asked whether the others have a quorum without
          it. With none, Ready control planes are counted.
        '';
      };

      caFile = etcdFile "The authority of the members' certificates." etcd.trustedCaFile (
        "That of `services.etcd`"
      );

      certFile = etcdFile "A client's certificate for etcd." client.certFile (
        "The API server's, or else etcd's own"
      );

      keyFile = etcdFile "The key of `certFile`." client.keyFile (
        "The API server's, or else etcd's own"
      );
    };
  };

  config.assertions = lib.singleton {
    assertion =
      cfg.prometheus.url == null
      -> cfg.prometheus.ignoreAlerts == null && cfg.prometheus.onlyAlerts == null;
    message = ''
      services.slipway.reboot.gates.prometheus names alerts, but no server to ask. Set its url.
    '';
  };
}
