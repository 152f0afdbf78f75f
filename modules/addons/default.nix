# Applies the cluster's add-ons. systemd shows a unit that waits for its restart as activating, so
# there are two: slipway-addons makes one attempt and stays failed, and slipway-addons-retry starts
# it with back-off.
{
  config,
  lib,
  pkgs,
  utils,
  ...
}:
let
  cfg = config.services.slipway.addons;
  program = lib.getExe' cfg.package "slipway-addons";
  confinement = import ../lib/confinement.nix { inherit lib; };

  withoutNulls = lib.filterAttrs (_: value: value != null);
  isFile = lib.types.path.check;
  inStore = path: lib.isPath path || lib.hasPrefix "${builtins.storeDir}/" "${path}";

  # The add-on file, with those of the manifests and values files that `keep` accepts.
  addonFile =
    keep:
    let
      files =
        name: entries:
        lib.filter keep (
          lib.imap1 (
            index: entry:
            if isFile entry then
              entry
            else
              pkgs.writeText "${name}-${toString index}.json" (builtins.toJSON entry)
          ) entries
        );
      describe =
        name: addon:
        withoutNulls (
          addon
          // lib.genAttrs [ "pre" "post" "probes" ] (step: files "${name}-${step}" addon.${step})
          // {
            inherit name;
            ready = map withoutNulls addon.ready;
            chart = lib.mapNullable (
              chart: withoutNulls (chart // { valuesFiles = lib.filter keep chart.valuesFiles; })
            ) addon.chart;
          }
        );
      # An add-on a line, so that the line in an error says which.
      lines = lib.mapAttrsToList (name: addon: builtins.toJSON (describe name addon)) cfg.install;
      settings = lib.concatMapStrings (key: ''"${key}":${builtins.toJSON cfg.${key}},'') [
        "timeout"
        "kubeVersion"
        "apiVersions"
      ];
    in
    ''
      {${settings}"addons":[
      ${lib.concatStringsSep ",\n" lines}
      ]}
    '';

  file = config.environment.etc."slipway/addons.json";

  # Files outside the store, which may hold secrets, exist only on the machine.
  plan =
    pkgs.runCommand "slipway-addons-plan"
      {
        addons = addonFile inStore;
        passAsFile = [ "addons" ];
      }
      ''
        cp "$addonsPath" addons.json
        ${pkgs.stdenv.hostPlatform.emulator pkgs.buildPackages} ${program} plan addons.json > $out
      '';

  shared = {
    restartTriggers = [
      file.source
      config.systemd.services.slipway-addons.serviceConfig.ExecStart
    ];
    startLimitIntervalSec = 0;
  };
in
{
  imports = [ ./options.nix ];

  config = lib.mkIf cfg.enable {
    environment.systemPackages = [ cfg.package ];
    environment.etc."slipway/addons.json".text = addonFile (_: true);
    system.checks = [ plan ];

    systemd.services.slipway-addons = shared // {
      description = "Cluster add-ons";
      wants = [ "network-online.target" ];
      after = [
        "network-online.target"
        "kube-apiserver.service"
      ];
      serviceConfig = confinement.online // {
        Type = "exec";
        ExecStart = utils.escapeSystemdExecArgs [
          program
          "apply"
          "/etc/${file.target}"
          "--kubeconfig=${toString cfg.kubeconfig}"
        ];
        DynamicUser = true;
        # A kubeconfig may name further files that only root can read, so LoadCredential= would not
        # do.
        AmbientCapabilities = "CAP_DAC_READ_SEARCH";
        ProtectProc = "invisible";
      };
    };

    systemd.services.slipway-addons-retry = shared // {
      description = "Cluster add-ons, started until they succeed";
      wantedBy = [ "multi-user.target" ];
      serviceConfig = confinement.offline // {
        # Started means started: no boot or deploy waits for the result.
        Type = "exec";
        ExecStart = "${config.systemd.package}/bin/systemctl start --wait slipway-addons.service";
        RemainAfterExit = true;
        Restart = "on-failure";
        RestartSec = lib.mkDefault 10;
        RestartSteps = lib.mkDefault 5;
        RestartMaxDelaySec = lib.mkDefault 320;
      };
    };

    assertions = [
      {
        assertion = cfg.kubeconfig != null;
        message = ''
          services.slipway.addons.kubeconfig is not set. Give it the path of an administrator's
          kubeconfig.
        '';
      }
    ]
    ++ lib.mapAttrsToList (name: addon: {
      assertion = addon.chart == null || inStore addon.chart.path;
      message = ''
        services.slipway.addons.install.${name}.chart.path is outside the Nix store, where the build
        cannot check it. Write it as a Nix path, without quotes, or fetch the chart with Nix.
      '';
    }) cfg.install;
  };
}
