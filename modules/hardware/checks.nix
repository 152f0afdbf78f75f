# Declarations that cannot work. `slipway prepare` checks the rest against the machine itself.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (config) services;
  cfg = services.slipway.hardware;
  inherit (services.slipway.scuttle) kubeletService;

  refuse = broken: message: {
    assertion = !broken;
    message = "services.slipway.hardware: ${message}";
  };
  matches = pattern: text: builtins.match pattern text != null;
  sum = lib.foldl' builtins.add 0;
  forEach = attrs: checks: lib.concatLists (lib.mapAttrsToList checks attrs);

  # Sizes are in KiB.
  unitSize = {
    K = 1;
    M = 1024;
    G = 1024 * 1024;
    T = 1024 * 1024 * 1024;
  };
  sizeOf =
    text:
    let
      parts = builtins.match "([0-9]+)([KMGT])i" text;
    in
    lib.toIntBase10 (lib.head parts) * unitSize.${lib.last parts};
  pageSizes =
    if pkgs.stdenv.hostPlatform.isx86 then
      [
        "2Mi"
        "1Gi"
      ]
    else
      lib.splitString " " "64Ki 2Mi 16Mi 32Mi 512Mi 1Gi 16Gi";
  checkSize =
    size:
    refuse (!lib.elem size pageSizes) ''
      "${size}" is not a hugepage size. Use one of ${toString pageSizes}.
    '';
  hugepageMemory = sum (
    lib.mapAttrsToList (
      size: pool:
      if lib.elem size pageSizes then
        sizeOf size * (lib.defaultTo 0 pool.count + sum (lib.attrValues pool.perNode))
      else
        0
    ) cfg.hugepages
  );

  # The CPUs of a list such as "0,4-7", in order, or null if it is no such list.
  cpusOf =
    list:
    let
      ranges = map (range: map lib.toIntBase10 (lib.splitString "-" range)) (
        lib.splitString "," list
      );
      range = "[0-9]{1,4}(-[0-9]{1,4})?";
    in
    if
      matches "${range}(,${range})*" list
      && lib.all (ends: lib.head ends <= lib.last ends && lib.last ends < 8192) ranges
    then
      lib.sort builtins.lessThan (
        lib.unique (lib.concatMap (ends: lib.range (lib.head ends) (lib.last ends)) ranges)
      )
    else
      null;
  cpuLists = lib.filterAttrs (_: list: list != null) cfg.cpus;
  cpus = name: lib.defaultTo [ ] (cpusOf (cpuLists.${name} or ""));
  sharedCPUs = lib.intersectLists (cpus "reserved") (cpus "isolated");

  kubeletSettings =
    if services.slipway.kubelet.enable then
      services.slipway.kubelet.settings
    else if services.kubernetes.kubelet.enable then
      services.kubernetes.kubelet.extraConfig
    else if services.k3s.enable then
      services.k3s.extraKubeletConfig
    else
      services.rke2.extraKubeletConfig;
  kubeletReserves = kubeletSettings.reservedSystemCPUs or cfg.cpus.reserved;
  kubeletUnit = config.systemd.services.${lib.removeSuffix ".service" kubeletService};

  timesGiven =
    name:
    lib.count (
      param: lib.hasPrefix "${name}=" (lib.replaceStrings [ "-" "\"" ] [ "_" "" ] param)
    ) config.boot.kernelParams;
  bootPools = lib.count (pool: pool.atBoot) (lib.attrValues cfg.hugepages);
  # The kernel keeps the first of these, and says little about the rest.
  ownParams =
    lib.optionalAttrs (cfg.cpus.isolated != null) (
      lib.genAttrs [ "isolcpus" "nohz_full" "rcu_nocbs" ] (_: 1)
    )
    // lib.optionalAttrs (cfg.defaultHugepageSize != null) { default_hugepagesz = 1; }
    // lib.optionalAttrs (bootPools > 0) { hugepages = bootPools; };

  mountPoints = [
    "/dev/hugepages"
  ]
  ++ lib.remove null (lib.catAttrs "mountPoint" (lib.attrValues cfg.hugepages));

  isNumaNode =
    node:
    matches "0|[1-9][0-9]{0,3}" node && lib.toInt node < lib.defaultTo 1024 cfg.machine.numaNodes;

  pciAddress = "([0-9a-f]{4,5}:)?[0-9a-f]{2}:[01][0-9a-f]\\.[0-7]";
  interfaceName = "[a-z0-9_][a-z0-9_.-]{0,14}";
in
{
  config.assertions = lib.mkIf cfg.enable (
    [
      (refuse (cfg.mode == "kernel" && cfg.devices != { }) ''
        devices are left alone in kernel mode. Set mode = "sriov".
      '')
      (refuse (cfg.mode == "kernel" && cfg.allowReboot) ''
        kernel mode never reboots. Remove allowReboot, or set mode = "sriov".
      '')
      (refuse (cfg.machine.memory != null && hugepageMemory >= sizeOf cfg.machine.memory) ''
        the hugepages take ${toString (hugepageMemory / 1024)}Mi, but machine.memory is
        ${toString cfg.machine.memory}. Declare fewer pages.
      '')
      (refuse (!lib.allUnique mountPoints) ''
        each size needs a mountPoint of its own, and systemd has /dev/hugepages. Choose another.
      '')
      (refuse (cfg.cpus.isolated != null && cfg.cpus.reserved == null) ''
        with isolated CPUs, kubelet must know which are the system's. Set cpus.reserved.
      '')
      (refuse (sharedCPUs != [ ]) ''
        CPUs ${toString sharedCPUs} are both isolated and reserved. Take them out of one list.
      '')
      (refuse (cfg.cpus.reserved != null && cpusOf kubeletReserves != cpusOf cfg.cpus.reserved) ''
        cpus.reserved is "${toString cfg.cpus.reserved}", but kubelet's
        reservedSystemCPUs is "${toString kubeletReserves}". Set only cpus.reserved.
      '')
      (refuse (!kubeletUnit.serviceConfig ? ExecStart && kubeletUnit.overrideStrategy != "asDropin")
        ''
          nothing here defines ${kubeletService}. Name kubelet's unit in
          services.slipway.scuttle.kubeletService or, if a package ships it, set its
          overrideStrategy to "asDropin".
        ''
      )
    ]
    ++ lib.optional (cfg.defaultHugepageSize != null) (checkSize cfg.defaultHugepageSize)
    ++ forEach ownParams (
      name: times: [
        (refuse (timesGiven name > times) ''
          boot.kernelParams has another ${name}=, and the kernel would ignore one. Remove it there.
        '')
      ]
    )
    ++ forEach cpuLists (
      name: list: [
        (refuse (cpusOf list == null) ''
          cpus.${name} is "${list}", which is not a CPU list. Write it like "2-7,10".
        '')
        (refuse (cfg.machine.cpus != null && lib.any (cpu: cpu >= cfg.machine.cpus) (cpus name)) ''
          cpus.${name} is "${list}", but machine.cpus is ${toString cfg.machine.cpus}.
          Count CPUs from 0.
        '')
      ]
    )
    ++ forEach cfg.hugepages (
      size: pool:
      [
        (checkSize size)
        (refuse ((pool.count == null) == (pool.perNode == { })) ''
          hugepages.${size} needs either count or perNode. Give exactly one.
        '')
      ]
      ++ map (
        node:
        refuse (!isNumaNode node) ''
          hugepages.${size}.perNode has "${node}", which is not one of the machine's NUMA nodes.
          Use their numbers, from "0".
        ''
      ) (lib.attrNames pool.perNode)
    )
    ++ forEach cfg.devices (
      name: device: [
        (refuse (!matches "${pciAddress}|${interfaceName}" (lib.toLower name)) ''
          "${name}" is neither a PCI address nor an interface name. Write it like "0000:3b:00.0" or
          "ens1f0".
        '')
        (refuse (device.vfio == (device.functions != null)) ''
          devices.${name} needs either vfio or functions. Give exactly one.
        '')
        (refuse (lib.any (index: index >= lib.defaultTo 0 device.functions) device.vfioFunctions) ''
          devices.${name}.vfioFunctions names a function that it will not have. Count them from 0.
        '')
      ]
    )
  );
}
