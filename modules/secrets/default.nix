# Has our units wait for the secrets of sops-nix and agenix, and follow them at a deploy.
{ config, lib, ... }:
let
  slipway = config.services.slipway;

  # With systemd-sysusers or userborn, these install the secrets, and nothing waits for them.
  installers =
    lib.optional (config.sops.secrets or { } != { }) "sops-install-secrets.service"
    ++ lib.optional (config.age.secrets or { } != { }) "agenix-install-secrets.service";

  # Each secret's path, and something that changes with its content.
  sopsSecrets = lib.mapAttrsToList (_: secret: {
    inherit (secret) path;
    version = if secret.sopsFileHash != "" then secret.sopsFileHash else "${secret.sopsFile}";
  }) (config.sops.secrets or { });
  sopsTemplates = lib.mapAttrsToList (_: template: {
    inherit (template) path;
    version = toString ([ template.file ] ++ lib.unique (lib.catAttrs "version" sopsSecrets));
  }) (config.sops.templates or { });
  ageSecrets = lib.mapAttrsToList (_: secret: {
    inherit (secret) path;
    version = "${secret.file}";
  }) (config.age.secrets or { });
  secrets = sopsSecrets ++ sopsTemplates ++ ageSecrets;

  # `files` are those that a unit reads only at its start. The daemon reads its own at each use.
  reader =
    exists: files:
    lib.mkIf exists {
      after = installers;
      restartTriggers = lib.catAttrs "version" (
        lib.filter (secret: lib.elem secret.path (lib.filter lib.isString files)) secrets
      );
    };

  kubeletFiles = with slipway.kubelet; [
    caFile
    certFile
    keyFile
    kubeconfigFile
    bootstrap.kubeconfigFile
    bootstrap.tokenFile
  ];
  addonFiles = [
    slipway.addons.kubeconfig
  ]
  ++ lib.concatMap (addon: addon.pre ++ addon.post ++ addon.chart.valuesFiles or [ ]) (
    lib.attrValues slipway.addons.install
  );
in
{
  config = lib.mkIf (installers != [ ]) {
    systemd.services = {
      kubelet = reader slipway.kubelet.enable kubeletFiles;
      scuttle = reader slipway.scuttle.enable [ ];
      scuttle-clear-pods = reader slipway.scuttle.enable [ ];
      slipway-addons = reader slipway.addons.enable addonFiles;
      slipway-addons-retry = reader slipway.addons.enable addonFiles;
      slipway-prepare = reader slipway.hardware.enable [ ];
      # Every deploy runs this one again.
      slipway-registry-auth = reader (config.systemd.paths ? slipway-registry-auth) [ ];
    };
  };
}
