# systemd breaks an ordering cycle by dropping one of its jobs, which could be the drain.
{ config, lib, ... }:
let
  slipway = config.services.slipway;

  units = lib.filter (unit: unit.enable) (
    lib.attrValues config.systemd.services ++ lib.attrValues config.systemd.targets
  );

  edge = later: earlier: { inherit later earlier; };
  edges = lib.concatMap (
    unit: map (edge unit.name) unit.after ++ map (later: edge later unit.name) unit.before
  ) units;
  edgesFrom = lib.groupBy (edge: edge.later) edges;

  # Every unit that starts before the given one, each with a shortest path to it.
  predecessors =
    name:
    let
      step =
        { key, path }:
        map (edge: {
          key = edge.earlier;
          path = path ++ [ edge.earlier ];
        }) (edgesFrom.${key} or [ ]);
    in
    builtins.genericClosure {
      startSet = step {
        key = name;
        path = [ name ];
      };
      operator = step;
    };

  cycleThrough = name: lib.findFirst (unit: unit.key == name) null (predecessors name);

  cycle = lib.findFirst (found: found != null) null (
    map cycleThrough [
      "scuttle-clear-pods.service"
      "scuttle.service"
      "kubelet.service"
    ]
  );
in
{
  config = lib.mkIf (slipway.scuttle.enable || slipway.kubelet.enable) {
    assertions = lib.singleton {
      assertion = cycle == null;
      message = ''
        These units wait for each other: ${lib.concatStringsSep " after " (cycle.path or [ ])}.
        Remove one of these orderings. A unit in services.slipway.scuttle.apiUnits must be able to start
        before the container runtime and kubelet.
      '';
    };
  };
}
