# The add-on file as options. `slipway-addons plan` checks what the types cannot.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (lib) types;
  cfg = config.services.slipway.addons;
  json = (pkgs.formats.json { }).type;

  duration = types.either types.ints.positive (types.strMatching "([0-9.]+(ms|s|m|h))+") // {
    description = "seconds, or a time such as \"10m\"";
  };

  option =
    type: default: description:
    lib.mkOption { inherit type default description; };
  required = type: description: lib.mkOption { inherit type description; };
  optional = type: option (types.nullOr type) null;
  list = type: option (types.listOf type) [ ];

  manifests =
    purpose:
    list (types.either types.path (types.attrsOf json)) ''
      ${purpose} Each is a file, a folder, or an object written in Nix. Give a file with secrets as
      a string outside the Nix store: it is read only on the machine.
    '';

  chart.options = {
    path = required types.path "The chart's folder or archive.";
    release = optional types.str "The name of the Helm release, by default that of the add-on.";
    values = option (types.attrsOf json) { } ''
      The chart's values. They go into the Nix store, and win over `valuesFiles`.
    '';
    valuesFiles = list types.path ''
      Values files, of which the last wins. One outside the Nix store is read only on the machine.
    '';
    timeout = optional duration "How long the chart may take to be usable.";
    skipCRDs = option (types.either types.bool (types.listOf types.str)) false ''
      Whether to leave out the chart's `crds` folder, or the names of the CRDs to leave out of it.
    '';
    takeOwnership = option types.bool false ''
      Whether the release takes over objects that exist, and are not its own.
    '';
  };

  condition.options = {
    apiVersion = optional types.str "The object's API version, where its kind alone is ambiguous.";
    kind = required types.str "The object's kind.";
    namespace = optional types.str "The object's namespace, by default that of the add-on.";
    name = required types.str "The object's name.";
    condition = optional types.str "The type of the entry of `status.conditions` to wait for.";
    status = optional types.str "The status that the condition must have, by default `True`.";
    jsonPath = optional types.str "A field to wait for, such as `.status.phase`.";
    value = optional types.str "The value that the field must have, by default any.";
    timeout = optional duration "How long to wait.";
  };

  addon.options = {
    namespace = option types.str "default" ''
      The namespace of the release, and of objects that name none. It is made if absent.
    '';
    needs = list types.str "The add-ons that must be usable before this one begins.";
    pre = manifests "What to apply before the chart.";
    chart = optional (types.submodule chart) "A Helm chart.";
    post = manifests "What to apply once the chart is usable.";
    ready = list (types.submodule condition) ''
      What else must hold before the add-on counts as usable.
    '';
    probes = manifests "Objects that the add-on's webhooks match, which are only ever dry-run.";
    notNeeded = list types.str ''
      Objects, as `ConfigMap/name`, that the add-on names but can start without, and its custom
      resources that need not be awaited.
    '';
    forceConflicts = option types.bool false ''
      Whether to take over fields that another manager owns.
    '';
    prune = option types.bool false ''
      Whether to delete what the add-on had and has no more. A CRD, a Namespace, a volume or its
      claim is never deleted.
    '';
    timeout = optional duration ''
      How long the add-on may take, from when those that it needs are usable.
    '';
  };
in
{
  options.services.slipway.addons = {
    enable = lib.mkEnableOption "the cluster's add-ons, applied in dependency order" // {
      default = cfg.install != { };
      defaultText = lib.literalMD "whether `install` has an add-on";
    };

    package = lib.mkOption {
      type = types.package;
      default = pkgs.callPackage ../../go/package.nix { program = "slipway-addons"; };
      defaultText = lib.literalMD "`slipway-addons`, built from the same source as the modules";
      description = "The package with the `slipway-addons` program.";
    };

    kubeconfig = optional (import ../lib/types.nix { inherit lib; }).secretFile ''
      An administrator's kubeconfig.
    '';

    timeout = optional duration ''
      The deadline of one attempt. By default it is 15 minutes more than the longest chain of the
      add-ons' own timeouts.
    '';

    kubeVersion = lib.mkOption {
      type = types.str;
      default = config.services.kubernetes.package.version;
      defaultText = lib.literalExpression "config.services.kubernetes.package.version";
      description = ''
        The version of Kubernetes for which charts are rendered when the system is built.
      '';
    };

    apiVersions = list types.str ''
      APIs that the cluster has and no add-on brings, as `monitoring.coreos.com/v1` or
      `monitoring.coreos.com/v1/ServiceMonitor`. Charts are told of them when the system is built.
    '';

    install = lib.mkOption {
      type = types.attrsOf (types.submodule addon);
      default = { };
      example = lib.literalExpression ''
        {
          kueue = {
            namespace = "kueue-system";
            chart.path = ./charts/kueue;
            post = [ ./queues.yaml ];
            ready = [ { kind = "ClusterQueue"; name = "batch"; condition = "Active"; } ];
          };
        }
      '';
      description = "The add-ons, by name. Taking one out does not uninstall it.";
    };
  };
}
