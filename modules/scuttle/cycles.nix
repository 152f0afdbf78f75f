# systemd breaks an ordering cycle by dropping one of its jobs, which could be the drain.
{ config, lib, ... }:
let
  slipway = config.services.slipway;
  order = import ../lib/unit-order.nix { inherit config lib; };

  cycleThrough =
    name: lib.findFirst (unit: unit.key == name) null (order.predecessors { inherit name; });

  cycle = lib.findFirst (found: found != null) null (
    map cycleThrough [
      "scuttle-clear-pods.service"
      "scuttle.service"
      "kubelet.service"
      "slipway-network.target"
    ]
  );
in
{
  config = lib.mkIf (slipway.scuttle.enable || slipway.kubelet.enable) {
    assertions = lib.singleton {
      assertion = cycle == null;
      message = ''
        These units wait for each other: ${lib.concatStringsSep " after " (cycle.path or [ ])}.
        Remove one of these orderings. A unit in services.slipway.scuttle.apiUnits or networkUnits
        must be able to start before the container runtime and kubelet.
      '';
    };
  };
}
