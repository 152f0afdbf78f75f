{ lib, ... }:
let
  addons = install: {
    services.slipway.addons = {
      kubeconfig = lib.mkDefault "/var/lib/secrets/admin.kubeconfig";
      inherit install;
    };
  };
  parse = text: (builtins.fromJSON (builtins.unsafeDiscardStringContext text)).addons;
  applied = config: parse config.environment.etc."slipway/addons.json".text;
  plan =
    config: lib.findFirst (check: check.name == "slipway-addons-plan") null config.system.checks;
  chart = ../../scenarios/testdata/addons/controller;
in
{
  "without add-ons there is no unit" = {
    module = { };
    check = config: !(config.systemd.units ? "slipway-addons.service") && plan config == null;
  };

  "the file has what was set, and the user's text and nulls as they are" = {
    module = addons {
      app.chart = {
        path = chart;
        values.greeting = "a \"b\" $c %d\n";
        values.limits = null;
      };
      app.ready = lib.singleton {
        kind = "Queue";
        name = "batch";
      };
    };
    check =
      config:
      let
        app = lib.head (applied config);
      in
      app.name == "app"
      && app.chart.values == config.services.slipway.addons.install.app.chart.values
      && app.chart.values ? limits
      && lib.hasPrefix builtins.storeDir app.chart.path
      && lib.attrNames (lib.head app.ready) == [ "kind" "name" ];
  };

  "pruning, ownership and skipped CRDs reach the file, and the APIs reach the build's plan" = {
    module.imports = [
      { services.slipway.addons.apiVersions = [ "monitoring.coreos.com/v1" ]; }
      (addons {
        app.prune = true;
        app.chart = {
          path = chart;
          takeOwnership = true;
          skipCRDs = [ "queues.example.org" ];
        };
        plain.chart.path = chart;
      })
    ];
    check =
      config:
      let
        settings = addon: [
          addon.prune
          addon.chart.takeOwnership
          addon.chart.skipCRDs
        ];
      in
      map settings (applied config) == [
        [
          true
          true
          [ "queues.example.org" ]
        ]
        [
          false
          false
          false
        ]
      ]
      && lib.hasInfix ''"apiVersions":["monitoring.coreos.com/v1"]'' (plan config).addons;
  };

  "the build plans all but the files outside the store" = {
    module = addons {
      app.pre = [
        "/var/lib/secrets/token.yaml"
        { kind = "ConfigMap"; }
      ];
      app.chart = {
        path = chart;
        valuesFiles = [ "/var/lib/secrets/values.yaml" ];
      };
    };
    check =
      config:
      let
        app = lib.head (applied config);
        planned = lib.head (parse (plan config).addons);
      in
      lib.hasInfix "/bin/slipway-addons plan addons.json" (plan config).buildCommand
      && lib.head app.pre == "/var/lib/secrets/token.yaml"
      && planned.pre == lib.tail app.pre
      && app.chart.valuesFiles == [ "/var/lib/secrets/values.yaml" ]
      && planned.chart.valuesFiles == [ ];
  };

  "nothing waits for the units, and a change of the add-ons restarts both" = {
    module = addons { app = { }; };
    check =
      config:
      lib.all
        (
          unit:
          unit.serviceConfig.Type == "exec"
          && unit.requiredBy ++ unit.before == [ ]
          && unit.restartIfChanged
          && lib.elem config.environment.etc."slipway/addons.json".source unit.restartTriggers
        )
        [
          config.systemd.services.slipway-addons
          config.systemd.services.slipway-addons-retry
        ];
  };

  "the example control plane has a network, DNS and Kueue" = {
    module.imports = [
      ../../../hosts/control-plane.nix
      ../../../hosts/addons.nix
    ];
    check =
      config:
      lib.hasSuffix ".drv" (plan config).drvPath
      &&
        map (addon: addon.name) (applied config) == [
          "coredns"
          "flannel"
          "kube-proxy"
          "kueue"
          "slipway"
        ];
  };

  "no kubeconfig" = {
    module.services.slipway.addons.install.app = { };
    refused = "administrator's kubeconfig";
  };

  "a chart outside the store" = {
    module = addons { app.chart.path = "/root/chart"; };
    refused = "install.app.chart.path is outside the Nix store";
  };

  "a kubeconfig in the store" = {
    module.services.slipway.addons.kubeconfig = ./addons.nix;
    invalid = config: config.services.slipway.addons.kubeconfig;
  };

  "a timeout in words" = {
    module = addons { app.timeout = "5 minutes"; };
    invalid = config: config.services.slipway.addons.install.app.timeout;
  };
}
