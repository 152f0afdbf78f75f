# For a unit that needs only the network, root's sockets, any file to read, and its state directory.
{ lib }:
lib.mapAttrs (_: lib.mkDefault) {
  # kubelet's key may belong to another user.
  CapabilityBoundingSet = "CAP_DAC_READ_SEARCH";
  LockPersonality = true;
  NoNewPrivileges = true;
  PrivateDevices = true;
  ProtectClock = true;
  ProtectControlGroups = true;
  ProtectHome = "read-only";
  ProtectHostname = true;
  ProtectKernelLogs = true;
  ProtectKernelModules = true;
  ProtectKernelTunables = true;
  ProtectSystem = "strict";
  RestrictAddressFamilies = "AF_INET AF_INET6 AF_UNIX";
  RestrictNamespaces = true;
  RestrictRealtime = true;
  RestrictSUIDSGID = true;
  StateDirectory = "slipway";
  SystemCallArchitectures = "native";
  SystemCallFilter = "@system-service";
}
