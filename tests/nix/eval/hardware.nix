{ lib, worker, ... }:
let
  declare = settings: { services.slipway.hardware = { enable = true; } // settings; };
  system = settings: module: {
    imports = [
      worker
      (declare settings)
      module
    ];
  };
  hardware = settings: system settings { };
  sriov = devices: hardware { inherit devices; mode = "sriov"; };
  refuses = refused: module: { inherit module refused; };

  declared =
    config:
    builtins.fromJSON (
      builtins.unsafeDiscardStringContext config.environment.etc."slipway/hardware.json".text
    );
  hasParams = params: config: lib.hasInfix params (toString config.boot.kernelParams);
  isolation.cpus = {
    reserved = "0-1";
    isolated = "2-7";
  };

  gates =
    name: config:
    let
      kubelet = config.systemd.services.${name};
      prepare = config.systemd.services.slipway-prepare;
    in
    lib.hasInfix "/bin/slipway prepare --gate\n" config.systemd.units."${name}.service".text
    && prepare.before == [ "${name}.service" ]
    && lib.elem "${name}.service" prepare.wantedBy
    && prepare.requiredBy == [ ]
    && !lib.elem "slipway-prepare.service" kubelet.requires
    && (declared config).kubelet.unit == "${name}.service";

  alone = name: module: check: {
    module = {
      imports = [
        (declare isolation)
        module
      ];
      services.slipway.scuttle.kubeletService = name;
    };
    check = config: gates name config && !config.systemd.services ? scuttle && check config;
  };
in
{
  "nothing is added until it is enabled" = {
    module = worker;
    check =
      config:
      !config.systemd.services ? slipway-prepare
      && !config.systemd.services.kubelet.serviceConfig ? ExecCondition;
  };

  "kernel mode isolates CPUs at the next boot, and never reboots" = {
    module = ../../../hosts/hardware-kernel.nix;
    check =
      config:
      gates "kubelet" config
      && hasParams "isolcpus=managed_irq,domain,4-15 nohz_full=4-15 rcu_nocbs=4-15" config
      && !hasParams "hugepages" config
      && config.services.slipway.kubelet.settings.reservedSystemCPUs == "0-1"
      && !(declared config).allowReboot
      && (declared config).kernelArguments.required == [ ]
      && lib.hasInfix "Options=pagesize=2M," config.systemd.units."dev-hugepages2Mi.mount".text;
  };

  "SR-IOV mode requires the IOMMU, and takes large pages at boot" = {
    module = {
      imports = [ ../../../hosts/hardware-sriov.nix ];
      boot.loader.systemd-boot.enable = true;
    };
    check =
      config:
      hasParams "hugepagesz=1G hugepages=0:16,1:16 intel_iommu=on iommu=pt" config
      && hasParams "default_hugepagesz=1G " config
      && lib.elem "vfio-pci" config.boot.kernelModules
      && lib.elem "network-online.target" config.systemd.services.slipway-prepare.after
      && (declared config).allowReboot
      && (declared config).bootLoader.kind == "systemd-boot";
  };

  "a deploy checks the new declaration first, and runs it again" = {
    module = ../../../hosts/hardware-gpu.nix;
    check =
      config:
      let
        file = config.environment.etc."slipway/hardware.json";
      in
      (declared config).devices."0000:65:00.1".vfio
      && config.systemd.services.slipway-prepare.restartTriggers == [ file.text ]
      &&
        lib.hasInfix (builtins.unsafeDiscardStringContext "--dry-run --config=${file.source}")
          config.system.preSwitchChecks.slipway-hardware;
  };

  "it works alone beside services.kubernetes" = alone "kubelet" {
    services.kubernetes = {
      roles = [ "node" ];
      masterAddress = "192.0.2.10";
    };
  } (config: config.services.kubernetes.kubelet.extraConfig.reservedSystemCPUs == "0-1");

  "it works alone beside k3s" = alone "k3s" {
    services.k3s.enable = true;
  } (config: config.services.k3s.extraKubeletConfig.reservedSystemCPUs == "0-1");

  "it works alone beside a kubelet in a container" = alone "podman-kubelet" {
    virtualisation.oci-containers.containers.kubelet.image = "localhost/kubelet:1";
  } (config: !config.systemd.services ? kubelet && (declared config).bootLoader.kind == "grub");

  "a unit that is not there" = refuses "nothing here defines kubelet.service" (declare { });
  "devices in kernel mode" = refuses "left alone in kernel mode" (hardware {
    devices.eth1.vfio = true;
  });
  "a reboot in kernel mode" = refuses "never reboots" (hardware { allowReboot = true; });
  "a bad size" = refuses ''"2MB" is not a hugepage size'' (hardware { hugepages."2MB".count = 1; });
  "a bad default size" = refuses ''"4Mi" is not a hugepage size'' (hardware {
    defaultHugepageSize = "4Mi";
  });
  "a size without a number" = refuses "either count or perNode" (hardware {
    hugepages."2Mi" = { };
  });
  "more pages than memory" = refuses "take 9216Mi, but machine.memory is 8Gi" (hardware {
    machine.memory = "8Gi";
    hugepages."1Gi".perNode."0" = 7;
    hugepages."2Mi".count = 1024;
  });
  "a NUMA node by name" = refuses ''"node0", which is not'' (hardware {
    hugepages."2Mi".perNode.node0 = 1;
  });
  "a NUMA node too many" = refuses ''"2", which is not'' (hardware {
    machine.numaNodes = 2;
    hugepages."2Mi".perNode."2" = 1;
  });
  "a mount point that is taken" = refuses "mountPoint of its own" (hardware {
    hugepages."1Gi" = {
      count = 1;
      mountPoint = "/dev/hugepages";
    };
  });
  "a CPU list that runs backwards" = refuses "not a CPU list" (hardware { cpus.reserved = "3-1"; });
  "a CPU too many" = refuses "machine.cpus is 7" (hardware (isolation // { machine.cpus = 7; }));
  "isolation without reserved CPUs" = refuses "Set cpus.reserved" (hardware {
    cpus.isolated = "2-3";
  });
  "a CPU in both lists" = refuses "CPUs 2 are both" (hardware {
    cpus = isolation.cpus // {
      reserved = "0-2";
    };
  });
  "kubelet reserves other CPUs" = refuses ''reservedSystemCPUs is "0,2"'' (
    system isolation { services.slipway.kubelet.settings.reservedSystemCPUs = "0,2"; }
  );
  "isolation given twice" = refuses "another nohz_full=" (
    system isolation { boot.kernelParams = [ "nohz-full=1" ]; }
  );
  "a bad PCI address" = refuses "neither a PCI address" (sriov { "0000:3b:00.8".vfio = true; });
  "a device with nothing to do" = refuses "either vfio or functions" (sriov { eth1 = { }; });
  "a function too many" = refuses "will not have" (sriov {
    eth1 = {
      functions = 2;
      vfioFunctions = [ 2 ];
    };
  });
  "two arguments in one" = {
    module = hardware { requiredKernelParams = [ "a=1 b=2" ]; };
    invalid = config: config.services.slipway.hardware.requiredKernelParams;
  };
}
