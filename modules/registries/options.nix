{ config, lib, ... }:
let
  inherit (config.services.slipway) dns;
  inherit (import ../lib/types.nix { inherit lib; }) secretFile;

  url = lib.types.strMatching "https?://[][A-Za-z0-9.:-]+(/[A-Za-z0-9._~/%-]*)?" // {
    description = "URL that starts with http:// or https://, without credentials";
  };

  # The time to dial includes the lookup, which can wait for cluster DNS. The guard leaves glibc's 5
  # s.
  lookupDelay =
    if dns.enable && dns.backend == "plain" then
      (if dns.guard.enable then 5 else dns.timeout)
    else
      0;

  connection = {
    caFile = lib.mkOption {
      type = lib.types.nullOr lib.types.path;
      default = null;
      description = "A private certificate authority to trust for this server, in PEM.";
    };
    certFile = lib.mkOption {
      type = lib.types.nullOr lib.types.path;
      default = null;
      description = "A client certificate to show to this server, in PEM.";
    };
    keyFile = lib.mkOption {
      type = lib.types.nullOr secretFile;
      default = null;
      description = "The key of `certFile`, in PEM.";
    };
    credentialsFile = lib.mkOption {
      type = lib.types.nullOr secretFile;
      default = null;
      example = "/run/secrets/registry";
      description = ''
        A file with one line, `USER:PASSWORD`. Every pod on the node can then pull with these.
      '';
    };
    overridePath = lib.mkOption {
      type = lib.types.bool;
      default = false;
      description = ''
        Whether `url` has the whole path of the API, so that `/v2` must not be appended.
      '';
    };
  };

  mirror = lib.types.submodule {
    options = connection // {
      url = lib.mkOption {
        type = url;
        example = "https://mirror.example.org";
        description = "Where the mirror is. `http://` means plain HTTP.";
      };
      capabilities = lib.mkOption {
        type = lib.types.nonEmptyListOf (
          lib.types.enum [
            "pull"
            "resolve"
            "referrers"
          ]
        );
        default = [
          "pull"
          "resolve"
        ];
        description = ''
          What the mirror is trusted with. `resolve` lets it say which image a tag means.
        '';
      };
      dialTimeout = lib.mkOption {
        type = lib.types.ints.positive;
        default = 5 + lookupDelay;
        defaultText = lib.literalMD ''
          5, plus the wait for silent cluster DNS with the `plain` DNS back end
        '';
        description = "Seconds to wait for a connection before trying the next server.";
      };
    };
  };

  registry = lib.types.submodule {
    options = connection // {
      url = lib.mkOption {
        type = lib.types.nullOr url;
        default = null;
        example = "http://registry.gitlab.svc.cluster.local:5000";
        description = ''
          Where the registry itself is, which is tried after its mirrors. By default it is HTTPS at
          the registry's name. `http://` means plain HTTP.
        '';
      };
      mirrors = lib.mkOption {
        type = lib.types.listOf (lib.types.coercedTo lib.types.str (url: { inherit url; }) mirror);
        default = [ ];
        description = "Servers to try first, in this order. A string is short for `{ url = …; }`.";
      };
      dialTimeout = lib.mkOption {
        type = lib.types.nullOr lib.types.ints.positive;
        default = null;
        description = ''
          Seconds to wait for a connection to the registry itself. containerd's default is 30.
        '';
      };
    };
  };
in
{
  options.services.slipway.containerd.registries = lib.mkOption {
    type = lib.types.attrsOf registry;
    default = { };
    example = {
      "docker.io".mirrors = [ "https://mirror.example.org" ];
      "registry.gitlab.svc.cluster.local:5000".url =
        "http://registry.gitlab.svc.cluster.local:5000";
    };
    description = ''
      How to reach each registry, by its name in image names, with any port. `_default` stands for
      all that are not listed. A change needs no restart of containerd.
    '';
  };
}
