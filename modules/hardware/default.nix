# Hardware that is ready before kubelet starts:
#
#   network, hugetlbfs mounts → slipway-prepare → kubelet, whose ExecCondition checks the result
{
  config,
  lib,
  utils,
  ...
}:
let
  slipway = config.services.slipway;
  cfg = slipway.hardware;
  inherit (slipway.scuttle) kubeletService kubeconfigPath;
  inherit (config.services) kubernetes;
  confinement = import ../lib/confinement.nix { inherit lib; };

  program = lib.getExe' slipway.package "slipway";
  declaration = config.environment.etc."slipway/hardware.json";

  # These take effect at the operator's next reboot. kubelet does not wait for them.
  optionalParams =
    lib.optional (
      cfg.defaultHugepageSize != null
    ) "default_hugepagesz=${kernelSize cfg.defaultHugepageSize}"
    ++ lib.optionals (cfg.cpus.isolated != null) [
      "isolcpus=managed_irq,domain,${cfg.cpus.isolated}"
      "nohz_full=${cfg.cpus.isolated}"
      "rcu_nocbs=${cfg.cpus.isolated}"
    ];
  requiredParams = lib.optionals (cfg.mode == "sriov") cfg.iommuParams ++ cfg.requiredKernelParams;

  # The kernel calls 1Gi "1G".
  kernelSize = lib.removeSuffix "i";
  poolParams = size: pool: [
    "hugepagesz=${kernelSize size}"
    "hugepages=${
      if pool.count != null then
        toString pool.count
      else
        lib.concatStringsSep "," (
          lib.mapAttrsToList (node: count: "${node}:${toString count}") pool.perNode
        )
    }"
  ];

  mounted = lib.filterAttrs (_: pool: pool.mountPoint != null) cfg.hugepages;
  mountUnits = lib.mapAttrsToList (
    _: pool: "${utils.escapeSystemdPath pool.mountPoint}.mount"
  ) mounted;

  reservedCPUs = lib.mkIf (cfg.cpus.reserved != null) {
    reservedSystemCPUs = lib.mkDefault cfg.cpus.reserved;
  };
in
{
  imports = [
    ./checks.nix
    ./options.nix
  ];

  config = lib.mkIf cfg.enable {
    environment.systemPackages = [ slipway.package ];

    environment.etc."slipway/hardware.json".text = builtins.toJSON {
      version = 1;
      hugepages = lib.mapAttrs (_: pool: {
        inherit (pool) count perNode mountPoint;
      }) cfg.hugepages;
      inherit (cfg) allowReboot cpus devices;
      bootLoader = import ../lib/boot-loader.nix { inherit config lib; };
      kernelArguments = {
        required = requiredParams;
        optional = optionalParams;
      };
      kubelet = {
        unit = kubeletService;
      }
      // lib.optionalAttrs (kubeconfigPath != null) {
        kubeconfig = kubeconfigPath;
        node = slipway.scuttle.nodeName;
      };
    };

    # One definition, so that nothing comes between a size and its count.
    boot.kernelParams =
      optionalParams
      ++ lib.concatLists (
        lib.mapAttrsToList poolParams (lib.filterAttrs (_: pool: pool.atBoot) cfg.hugepages)
      )
      ++ requiredParams;
    boot.kernelModules = lib.optional (cfg.mode == "sriov") "vfio-pci";

    services.slipway.kubelet.settings = lib.mkIf slipway.kubelet.enable reservedCPUs;
    services.kubernetes.kubelet.extraConfig = lib.mkIf kubernetes.kubelet.enable reservedCPUs;
    services.k3s.extraKubeletConfig = lib.mkIf config.services.k3s.enable reservedCPUs;
    services.rke2.extraKubeletConfig = lib.mkIf config.services.rke2.enable reservedCPUs;

    systemd.mounts = lib.mapAttrsToList (size: pool: {
      description = "Hugepages of ${size}";
      what = "hugetlbfs";
      type = "hugetlbfs";
      where = pool.mountPoint;
      options = "pagesize=${kernelSize size},nosuid,nodev";
      # A deploy that drops the size must not fail on a process that still has a file here.
      mountConfig.LazyUnmount = true;
    }) mounted;

    systemd.services.slipway-prepare =
      let
        # Only with the network up do the routes tell which devices the node depends on.
        needs = mountUnits ++ lib.optional (cfg.mode == "sriov") "network-online.target";
      in
      {
        description = "Hugepages, SR-IOV and kernel arguments for kubelet";
        # Not Requires=, which would stop kubelet whenever a deploy restarts this unit.
        wantedBy = [
          kubeletService
          "multi-user.target"
        ];
        before = [ kubeletService ];
        wants = needs;
        after = needs ++ [ "systemd-modules-load.service" ];
        restartTriggers = [ declaration.text ];
        startLimitIntervalSec = 0;
        serviceConfig = confinement.online // {
          Type = "oneshot";
          RemainAfterExit = true;
          ExecStart = "${program} prepare --device-wait=30s --timeout=240s";
          TimeoutStartSec = 270;
          StateDirectory = "slipway";
          # Root owns the files in /sys. These two show which process has a VFIO device open.
          CapabilityBoundingSet = "CAP_DAC_READ_SEARCH CAP_SYS_PTRACE";
          ProtectKernelTunables = false;
          # It opens a disk to learn whether it is in use, and asks netlink for the routes.
          PrivateDevices = false;
          DeviceAllow = "block-* r";
          RestrictAddressFamilies = "AF_INET AF_INET6 AF_NETLINK AF_UNIX";
        };
      };

    # A condition leaves kubelet stopped, where a failed ExecStartPre would have it restart for
    # ever. The plus frees the check from the unit's own user and sandbox.
    systemd.services.${lib.removeSuffix ".service" kubeletService}.serviceConfig.ExecCondition = [
      "+${program} prepare --gate"
    ];

    # Exit status 2 says that the declaration does not fit this machine. `boot` is left out, because
    # images are built with it on other machines.
    system.preSwitchChecks.slipway-hardware = ''
      if [ "$2" = switch ] || [ "$2" = test ]; then
        ${program} prepare --dry-run --config=${declaration.source} || [ "$?" != 2 ]
      fi
    '';
  };
}
