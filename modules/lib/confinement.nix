# The sandboxes of our units. Each unit takes one, and adds what its own job needs.
{ lib }:
let
  common = {
    LockPersonality = true;
    NoNewPrivileges = true;
    PrivateDevices = true;
    PrivateIPC = true;
    ProtectClock = true;
    ProtectControlGroups = true;
    ProtectHome = "read-only";
    ProtectHostname = true;
    ProtectKernelLogs = true;
    ProtectKernelModules = true;
    ProtectKernelTunables = true;
    ProtectSystem = "strict";
    RestrictNamespaces = true;
    RestrictRealtime = true;
    RestrictSUIDSGID = true;
    SystemCallArchitectures = "native";
    SystemCallErrorNumber = "EPERM";
    SystemCallFilter = [
      "@system-service"
      "~@privileged @resources"
    ];
  };
  defaults = settings: lib.mapAttrs (_: lib.mkDefault) (common // settings);
in
rec {
  # For a unit that speaks to the API server. Its kubeconfig may name another user's key, or a
  # plugin.
  online = defaults {
    CapabilityBoundingSet = "CAP_DAC_READ_SEARCH";
    RestrictAddressFamilies = "AF_INET AF_INET6 AF_UNIX";
  };

  # For an online one that clears sandboxes, and then takes a former Node's address range off the
  # pods' bridge and out of flannel's lease.
  podNetworkCapabilities = "CAP_DAC_READ_SEARCH CAP_NET_ADMIN";
  cleaning =
    defaults {
      CapabilityBoundingSet = podNetworkCapabilities;
      RestrictAddressFamilies = "AF_INET AF_INET6 AF_NETLINK AF_UNIX";
    }
    // {
      ReadWritePaths = [ "-/run/flannel" ];
    };

  # For one that needs only root's own files and sockets.
  offline = defaults {
    CapabilityBoundingSet = "";
    IPAddressDeny = "any";
    MemoryDenyWriteExecute = true;
    PrivateNetwork = true;
    RestrictAddressFamilies = "AF_UNIX";
  };

  # For an online unit that runs these commands of the operator's. Only the operator knows what they
  # need, so with any it has no sandbox.
  forCommands = forCommandsOr online;
  forCommandsOr =
    sandbox: commands:
    if commands == [ ] then
      {
        path = [ ];
        serviceConfig = sandbox;
      }
    else
      {
        path = [ "/run/current-system/sw" ];
        # SIGTERM goes to the program alone, which knows whether a command should be cut short.
        serviceConfig.KillMode = lib.mkDefault "mixed";
      };
}
