# The units that take a node down. systemd stops them in the reverse of their start order:
#
#   network, apiUnits → runtime → pods' scopes → scuttle-clear-pods → kubelet → scuttle
#
# A bundled kubelet, such as k3s, has the runtime's place.
{
  config,
  lib,
  utils,
  ...
}:
let
  slipway = config.services.slipway;
  cfg = slipway.scuttle;
  confinement = import ../lib/confinement.nix { inherit lib; };
  flags = import ./flags.nix { inherit config lib; };

  # What encloses a deadline leaves this much time to report on it.
  margin = 30;
  departureLimit = cfg.drainTimeout + margin;
  # systemd forces a poweroff after 30 minutes, and both units may need their whole time.
  clearTimeout = lib.min cfg.drainTimeout (1800 - departureLimit - 4 * margin);
  clearAtStartTimeout = lib.min cfg.drainTimeout 30;

  network = [
    "network-online.target"
    "nss-lookup.target"
    "slipway-network.target"
  ]
  ++ cfg.apiUnits;
  inherit (cfg) bundled;
  runtime = lib.unique (
    lib.optional (cfg.criService != null) cfg.criService ++ lib.optional bundled cfg.kubeletService
  );

  toText =
    value:
    if lib.isBool value || (lib.isAttrs value && !lib.isStringLike value) then
      builtins.toJSON value
    else
      value;

  toArgs =
    set:
    lib.concatLists (
      lib.mapAttrsToList (
        name: values: map (value: "--${name}=${toText value}") (lib.toList values)
      ) set
    );

  rebootsOnRequest = lib.elem "reboot" slipway.reboot.acceptRequests;

  daemonAccess = confinement.forCommandsOr confinement.cleaning (
    lib.attrValues cfg.hooks
    ++ cfg.uncordonChecks
    ++ lib.optionals rebootsOnRequest slipway.reboot.gates.commands
  );

  command =
    name: args:
    utils.escapeSystemdExecArgs (
      [
        (lib.getExe' cfg.package "slipway")
        name
      ]
      ++ toArgs flags.node
      ++ args
    );

  aboutKubelet =
    if bundled then
      toArgs {
        inherit (flags.daemon) kubelet-unit;
        control-plane = flags.departure.control-plane or false;
      }
    else
      [ "--kubelet-stopped" ];

  # The dash keeps a doubtful verdict from failing a boot or a deploy. The journal has the reason.
  clearPods =
    timeout:
    "-" + command "clear-pods" (aboutKubelet ++ [ "--timeout=${toString timeout}s" ]);
in
{
  imports = [
    ./checks.nix
    ./cycles.nix
    ./drain.nix
    ./hooks.nix
    ./leave.nix
    ./options.nix
    ./other-kubelets.nix
    ./rancher.nix
    ./settings.nix
  ];

  config = lib.mkIf cfg.enable {
    environment.systemPackages = [ cfg.package ];

    systemd.services.scuttle = {
      description = "Node drain at shutdown";
      wantedBy = [ "multi-user.target" ];
      wants = [
        "network-online.target"
        "slipway-network.target"
        "systemd-logind.service"
      ];
      # The drain needs kubelet to stop the pods that it evicts.
      after = [
        cfg.kubeletService
        "scuttle-clear-pods.service"
        "systemd-logind.service"
      ]
      ++ network;
      # A restart keeps the inhibitor in systemd's descriptor store, where a stop would drop it.
      stopIfChanged = false;
      startLimitIntervalSec = 0;
      inherit (daemonAccess) path;
      serviceConfig = daemonAccess.serviceConfig // {
        Type = "notify";
        ExecStart = command "scuttle" (
          [ "--shutdown-only" ]
          ++ toArgs flags.daemon
          ++ toArgs flags.departure
          ++ lib.optionals rebootsOnRequest (toArgs flags.reboot)
          ++ cfg.extraArgs
        );
        Restart = "always";
        RestartSec = 1;
        TimeoutStopSec = departureLimit;
        WatchdogSec = 60;
        FileDescriptorStoreMax = 1;
        OOMScoreAdjust = -999;
        StateDirectory = "slipway";
      };
    };

    systemd.services.scuttle-clear-pods = {
      description = "Pod sandbox clean-up around kubelet";
      wantedBy = [ cfg.kubeletService ];
      partOf = [ cfg.kubeletService ];
      before = lib.optional (!bundled) cfg.kubeletService;
      wants = [
        "network-online.target"
        "slipway-network.target"
      ];
      # It must still reach the API server and the runtime when it stops.
      after = runtime ++ network;
      # A deploy, or a rollback to a system without Slipway, is no reason to run ExecStop.
      restartIfChanged = false;
      unitConfig.X-StopOnRemoval = false;
      startLimitIntervalSec = 0;
      serviceConfig = confinement.cleaning // {
        Type = "oneshot";
        RemainAfterExit = true;
        # A bundled kubelet is running by now, so the daemon must clear what a former Node left.
        ExecStart = lib.mkIf (!bundled) (clearPods clearAtStartTimeout);
        ExecStop = clearPods clearTimeout;
        # The program keeps its own deadline. The dash does not cover this one, and a unit that has
        # failed runs no ExecStop, so it is far more than a starved machine needs.
        TimeoutStartSec = 600;
        TimeoutStopSec = clearTimeout + margin;
        StateDirectory = "slipway";
        # With the last, it reads a suspended k3s's pipe from its containerd.
        CapabilityBoundingSet = lib.mkDefault (
          confinement.podNetworkCapabilities + lib.optionalString bundled " CAP_SYS_PTRACE"
        );
      };
    };

    # flannel reads the Node's range only when it starts, and kubelet's start may get another.
    systemd.services.flannel = lib.mkIf config.services.flannel.enable {
      partOf = [ cfg.kubeletService ];
      wantedBy = [ cfg.kubeletService ];
    };

    systemd.services.containerd = lib.mkIf slipway.containerd.enable { after = cfg.apiUnits; };

    # Without this, systemd signals every container as a shutdown begins, before any ExecStop.
    systemd.units."cri-containerd-.scope" = {
      overrideStrategy = "asDropin";
      text = ''
        [Unit]
        Conflicts=shutdown.target
        Before=scuttle.service scuttle-clear-pods.service shutdown.target
        After=${toString (runtime ++ network)} remote-fs.target
      '';
    };

    services.logind.settings.Login.InhibitDelayMaxSec = lib.mkDefault departureLimit;
    # A change to logind.conf does not reload logind by itself.
    systemd.services.systemd-logind.restartTriggers = [
      (toString config.services.logind.settings.Login.InhibitDelayMaxSec)
    ];
  };
}
