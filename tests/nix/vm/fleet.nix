# The example fleet's own modules, from docs/fleet.md's secrets to pods, a deploy and a reboot.
# The control plane boots as a plain NixOS and is deployed to. The worker boots as deployed, because
# a test's machine always reboots into its first system.
{ pkgs }:
let
  inherit (pkgs) lib;
  keys = import (pkgs.path + "/nixos/tests/ssh-keys.nix") pkgs;
  machines = import ../../../hosts/machines.nix;
  images = import ./fleet-images.nix { inherit pkgs; };

  # Nothing answers there, so no packet or lookup leaves the test.
  gateway = "192.0.2.1";

  # What machines/<name>/configuration.nix would have.
  installed =
    { config, ... }:
    {
      virtualisation = {
        cores = 2;
        diskSize = 6144;
        memorySize = lib.mkDefault 2048;
        interfaces.eth1.vlan = 1;
      };
      networking = {
        useDHCP = false;
        interfaces.eth1.ipv4.addresses = lib.singleton {
          inherit (machines.${config.networking.hostName}) address;
          prefixLength = 24;
        };
        defaultGateway = {
          address = gateway;
          interface = "eth1";
        };
        nameservers = [ gateway ];
      };
      services.openssh.enable = true;
      services.openssh.hostKeys = lib.singleton {
        type = "ed25519";
        path = "/etc/ssh/ssh_host_ed25519_key";
      };
      users.users.root.openssh.authorizedKeys.keys = [ keys.snakeOilEd25519PublicKey ];
    };

  member = name: {
    imports = [
      ../../../modules
      machines.${name}.module
    ];
    services.slipway = {
      containerd = { inherit images; };
      scuttle.drainTimeout = 600;
      # Gathering statistics would use up an emulated CPU.
      kubelet.extraArgs = [ "--housekeeping-interval=1h" ];
      kubelet.settings = {
        evictionHard = { };
        localStorageCapacityIsolation = false;
        runtimeRequestTimeout = "10m";
        volumeStatsAggPeriod = "-1s";
      };
    };
    systemd.services.slipway-images.serviceConfig.TimeoutStartSec = 1800;
  };

  controlPlane = {
    imports = [ (member "control-plane") ];
    services.slipway.addons = {
      timeout = "90m";
      # nixpkgs has nothing to make Kueue's image from.
      install.kueue = lib.mkForce { };
    };
    services.kubernetes.controllerManager.extraOpts = "--node-monitor-grace-period=15m";
    services.etcd.extraConf = {
      # Emulated, it would warn of every request as slow.
      LOG_LEVEL = "error";
      UNSAFE_NO_FSYNC = "true";
    };
    systemd.services.kube-apiserver.serviceConfig.TimeoutStartSec = "30min";
    # The API server has a minute for some of its first steps, and needs the CPU for them.
    systemd.services.slipway-images.after = [ "kube-apiserver.service" ];
  };

  # As process 1, the shell would ignore SIGTERM without a trap.
  pod = name: command: {
    selector.matchLabels.app = name;
    template.metadata.labels.app = name;
    template.spec.terminationGracePeriodSeconds = 120;
    template.spec.containers = lib.singleton {
      inherit name;
      image = "docker.io/library/busybox:1.37";
      command = [
        "sh"
        "-c"
        "trap 'exit 0' TERM; ${command} & wait"
      ];
    };
  };
  object = apiVersion: kind: name: spec: {
    inherit apiVersion kind spec;
    metadata = { inherit name; };
  };
  workloads = pkgs.writeText "workloads.json" (
    builtins.toJSON {
      apiVersion = "v1";
      kind = "List";
      items = [
        (object "apps/v1" "Deployment" "web" (
          pod "web" "echo served >/tmp/index.html; httpd -f -p 8080 -h /tmp"
        ))
        (object "apps/v1" "DaemonSet" "agent" (pod "agent" "sleep 86400"))
        (object "v1" "Service" "web" {
          selector.app = "web";
          ports = lib.singleton {
            port = 80;
            targetPort = 8080;
          };
        })
      ];
    }
  );
in
pkgs.testers.runNixOSTest {
  name = "slipway-fleet";
  globalTimeout = 4 * 3600;

  defaults = installed;

  # It is the operator's machine too.
  nodes.control-plane = {
    virtualisation.memorySize = 3072;
    specialisation.fleet.configuration = controlPlane;
    environment.systemPackages = [
      pkgs.curl
      pkgs.kubernetes
      pkgs.openssl
    ];
    environment.etc = {
      "operator/template".source = ../../../hosts;
      "operator/guide.md".source = ../../../docs/fleet.md;
      "operator/key".source = keys.snakeOilEd25519PrivateKey;
      "operator/workloads.json".source = workloads;
    };
    programs.ssh.extraConfig = "StrictHostKeyChecking accept-new";
  };

  nodes.worker-1 = {
    imports = [ (member "worker-1") ];
    # It restarts containerd, kubelet and the daemon.
    specialisation.changed.configuration = {
      virtualisation.containerd.settings.debug.level = "warn";
      services.slipway.kubelet.settings.maxPods = 100;
      services.slipway.scuttle.drainTimeout = lib.mkForce 660;
    };
    # The script writes the answers of Azure's metadata service as files.
    specialisation.azure.configuration = {
      services.slipway.scuttle = {
        platform = "azure";
        metadataUrl = "http://127.0.0.1:1338";
      };
      systemd.services.metadata = {
        wantedBy = [ "multi-user.target" ];
        before = [ "scuttle.service" ];
        serviceConfig.ExecStart = "${pkgs.busybox}/bin/httpd -f -p 127.0.0.1:1338 -h /run/azure";
      };
    };
  };

  testScript = builtins.readFile ./fleet.py;
}
