{ lib, worker, ... }:
let
  # The options that Slipway reads of sops-nix and of agenix.
  node = secrets: {
    imports = [
      worker
      secrets
      {
        options.sops.secrets = lib.mkOption { default = { }; };
        options.sops.templates = lib.mkOption { default = { }; };
        options.age.secrets = lib.mkOption { default = { }; };
      }
    ];
    services.slipway = {
      kubelet.bootstrap.tokenFile = "/run/secrets/token";
      addons.enable = true;
      addons.kubeconfig = "/run/secrets/admin";
      containerd.registries."registry.example.org".credentialsFile = "/run/secrets/registry";
    };
  };

  follows =
    version: unit: config:
    lib.hasInfix version (toString config.systemd.services.${unit}.restartTriggers);
  allWaitFor =
    installer: config:
    lib.all (unit: lib.elem installer config.systemd.services.${unit}.after) [
      "kubelet"
      "scuttle"
      "scuttle-clear-pods"
      "slipway-addons"
      "slipway-registry-auth"
    ];
in
{
  "sops-nix: each unit follows its own secret" = {
    module = node {
      sops.secrets = lib.genAttrs [ "token" "admin" "unrelated" ] (name: {
        path = "/run/secrets/${name}";
        sopsFileHash = "hash-of-${name}";
      });
    };
    check =
      config:
      allWaitFor "sops-install-secrets.service" config
      && follows "hash-of-token" "kubelet" config
      && follows "hash-of-admin" "slipway-addons-retry" config
      && !follows "hash-of-admin" "kubelet" config
      && !follows "hash-of-unrelated" "kubelet" config;
  };

  "sops-nix: a template follows what may be in it" = {
    module = node {
      sops.secrets.key = {
        path = "/run/secrets/key";
        sopsFileHash = "hash-of-key";
      };
      sops.templates.admin = {
        path = "/run/secrets/admin";
        file = "template-file";
      };
    };
    check =
      config:
      follows "hash-of-key" "slipway-addons" config
      && follows "template-file" "slipway-addons" config;
  };

  "agenix" = {
    module = node {
      age.secrets.token = {
        path = "/run/secrets/token";
        file = "token.age";
      };
    };
    check =
      config:
      allWaitFor "agenix-install-secrets.service" config && follows "token.age" "kubelet" config;
  };

  "no unit is made up for a part that is off" = {
    module = node {
      age.secrets.other = {
        path = "/run/agenix/other";
        file = "other.age";
      };
    };
    check = config: !config.systemd.services ? slipway-prepare;
  };
}
