{
  config,
  lib,
  pkgs,
  ...
}:
let
  cfg = config.services.slipway.hardware;
  inherit (lib) mkOption types;

  optional =
    type: example: description:
    mkOption {
      type = types.nullOr type;
      default = null;
      inherit example description;
    };

  kernelParams = types.listOf (
    types.strMatching ''([^"[:space:]]|"[^"]*")+''
    // {
      description = "kernel argument, with spaces only inside double quotes";
    }
  );

  pool =
    { name, ... }:
    {
      options = {
        count = optional types.ints.unsigned 1024 ''
          The number of pages, which the kernel spreads over the NUMA nodes.
        '';
        perNode = mkOption {
          type = types.attrsOf types.ints.unsigned;
          default = { };
          example."0" = 8;
          description = ''
            The number of pages on each NUMA node, instead of `count`. Nodes that are not listed get
            none.
          '';
        };
        atBoot = mkOption {
          type = types.bool;
          default = lib.hasSuffix "Gi" name;
          defaultText = lib.literalMD "true for pages of 1Gi and more";
          description = ''
            Whether the kernel also gets the number on its command line, and so takes the pages
            before memory is fragmented. Nothing reboots for this.
          '';
        };
        mountPoint = mkOption {
          type = types.nullOr (types.strMatching "(/[A-Za-z0-9_-][A-Za-z0-9_.-]*)+");
          default = "/dev/hugepages${name}";
          defaultText = lib.literalExpression ''"/dev/hugepages''${name}"'';
          description = ''
            Where to mount a hugetlbfs of this size, or null for nowhere. Pods get mounts of their
            own.
          '';
        };
      };
    };

  device =
    { config, ... }:
    {
      options = {
        vfio = mkOption {
          type = types.bool;
          default = false;
          description = ''
            Whether to bind the device itself to vfio-pci, instead of making functions on it.
          '';
        };
        functions = optional (types.ints.between 0 65535) 4 "The number of virtual functions.";
        vfioFunctions = mkOption {
          type = types.listOf types.ints.unsigned;
          default = lib.range 0 (lib.defaultTo 0 config.functions - 1);
          defaultText = lib.literalMD "all of them";
          example = [
            0
            1
          ];
          description = ''
            The functions to bind to vfio-pci, counted from 0. The others keep the kernel's driver.
          '';
        };
        sharedWithHost = mkOption {
          type = types.bool;
          default = false;
          description = ''
            Whether functions may be made although the device carries one of the node's routes. Many
            drivers reset the link for it. Such a device is never bound to vfio-pci itself.
          '';
        };
      };
    };
in
{
  options.services.slipway.hardware = {
    enable = lib.mkEnableOption (
      "hugepages, CPU isolation and SR-IOV that are ready before kubelet starts"
    );

    mode = mkOption {
      type = types.enum [
        "kernel"
        "sriov"
      ];
      default = "kernel";
      description = ''
        `kernel` leaves every device with the kernel's driver, and never reboots. `sriov` also
        requires the IOMMU, and sets up `devices`.
      '';
    };

    hugepages = mkOption {
      type = types.attrsOf (types.submodule pool);
      default = { };
      example = {
        "2Mi".count = 1024;
        "1Gi".perNode."0" = 8;
      };
      description = "Hugepages by size, spelled as in a pod's resources.";
    };

    defaultHugepageSize = optional types.str "1Gi" ''
      The size that a program gets when it names none. It takes a reboot.
    '';

    cpus = {
      isolated = optional types.str "2-15" ''
        CPUs to keep free of the scheduler's balancing, the timer tick, RCU callbacks and managed
        interrupts. It takes a reboot, and is reported as pending until then.
      '';
      reserved = optional types.str "0-1" ''
        CPUs for the system and kubelet. This sets kubelet's `reservedSystemCPUs`.
      '';
    };

    devices = mkOption {
      type = types.attrsOf (types.submodule device);
      default = { };
      example = {
        ens1f0.functions = 4;
        "0000:5e:00.0".vfio = true;
      };
      description = "PCI devices by address or interface name, in `sriov` mode.";
    };

    iommuParams = mkOption {
      type = kernelParams;
      default = lib.optionals pkgs.stdenv.hostPlatform.isx86 [
        "intel_iommu=on"
        "iommu=pt"
      ];
      defaultText = lib.literalMD "`intel_iommu=on` and `iommu=pt` on x86";
      example = [ "iommu=pt" ];
      description = ''
        The kernel arguments that `sriov` mode requires. AMD's and Arm's IOMMUs are on without any.
      '';
    };

    requiredKernelParams = mkOption {
      type = kernelParams;
      default = [ ];
      example = [ "pci=realloc" ];
      description = ''
        Further kernel arguments without which kubelet must not start. They are added to
        `boot.kernelParams`.
      '';
    };

    allowReboot = mkOption {
      type = types.bool;
      default = cfg.mode == "sriov";
      defaultText = lib.literalMD "true in `sriov` mode";
      description = ''
        Whether a node that has never joined may reboot, once, for required arguments that its next
        boot entry has and its running kernel lacks.
      '';
    };

    machine = {
      memory = optional (types.strMatching "[0-9]{1,6}[MGT]i") "256Gi" ''
        The machine's memory. If it is given, too many hugepages fail at evaluation.
      '';
      cpus = optional types.ints.positive 64 ''
        The machine's number of CPUs. If it is given, a CPU beyond them fails at evaluation.
      '';
      numaNodes = optional types.ints.positive 2 ''
        The machine's number of NUMA nodes. If it is given, a node beyond them fails at evaluation.
      '';
    };
  };
}
