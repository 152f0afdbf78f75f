# What k3s and RKE2 need besides their paths.
{
  config,
  lib,
  options,
  ...
}:
let
  cfg = config.services.slipway.scuttle;
  rancher = import ../lib/rancher.nix { inherit config lib; };
  inherit (rancher) name;

  isGiven = option: options.services.slipway.scuttle.${option}.highestPrio < 1400;
  hasOtherRuntime = cfg.criService != null && cfg.criService != cfg.kubeletService;
in
{
  options.services.slipway.scuttle.permanentJoinToken = lib.mkOption {
    type = lib.types.bool;
    default = false;
    description = ''
      Whether the token of this k3s or RKE2 agent never expires. The agent needs it again whenever
      its Node was deleted, so `delete = true` earns a warning without this.
    '';
  };

  config = lib.mkIf (cfg.enable && rancher != null) {
    systemd.services = lib.optionalAttrs (rancher != null) {
      ${rancher.service}.after = lib.optional hasOtherRuntime cfg.criService;
    };

    assertions = [
      {
        assertion = !(rancher.cfg.disableAgent or false || rancher.isOn "disable-agent");
        message = ''
          ${name} runs no kubelet with its agent disabled, so this machine has no Node to drain. Set
          services.slipway.scuttle.enable = false here.
        '';
      }
      {
        assertion = cfg.kubeletService == "${rancher.service}.service" -> cfg.criService != null;
        message = ''
          ${name}'s containerd stops with ${name}, and the clean-up must come before that. Remove
          services.slipway.scuttle.criService.
        '';
      }
    ];

    warnings =
      lib.optional (rancher.cfg.role == "agent" && cfg.delete == true && !cfg.permanentJoinToken) ''
        Every shutdown will delete this Node, and the ${name} agent then needs its join token to
        return. One from `${name} token create` expires after a day. Leave
        services.slipway.scuttle.delete at its default, or, if the token never expires, set
        services.slipway.scuttle.permanentJoinToken.
      ''
      ++ lib.optional (rancher.unreadFile != null && !isGiven "kubeconfigPath") ''
        Slipway cannot read ${rancher.unreadFile}, which may move ${name}'s data directory or
        runtime. Set services.slipway.scuttle.kubeconfigPath, to "${cfg.kubeconfigPath}" if it has
        no data-dir. If it has a container-runtime-endpoint, set criSocket and criService too.
      ''
      ++ lib.optional (rancher.isOn "docker") ''
        ${name} runs its pods in Docker, whose containers Slipway can neither order nor clear.
        Remove --docker, so that it uses containerd.
      '';
  };
}
