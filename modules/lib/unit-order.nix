# The start order of a configuration's units, as far as it shows without a build: that of the units
# which packages ship does not, but for `packagedAfter`.
{ config, lib }:
let
  inherit (config) systemd;

  enabled = lib.filter (unit: unit.enable) (
    lib.concatMap lib.attrValues [
      systemd.paths
      systemd.services
      systemd.sockets
      systemd.targets
    ]
    ++ systemd.mounts
  );
  units = lib.listToAttrs (map (unit: lib.nameValuePair unit.name unit) enabled);

  packagedAfter."docker.service" = [ "containerd.service" ];

  # `unitConfig` is another way to write an order. NixOS derives it from `after` too, so that of
  # the target whose `after` is being worked out cannot be read.
  written =
    key: unit:
    lib.optionals (unit.name != "slipway-network.target") (
      lib.remove "" (lib.splitString " " (toString (unit.unitConfig.${key} or "")))
    );
  after = unit: unit.after ++ written "After" unit ++ packagedAfter.${unit.name} or [ ];
  before = unit: unit.before ++ written "Before" unit;

  # For each name, the units that list it.
  listing =
    list:
    lib.zipAttrs (lib.concatMap (unit: map (name: { ${name} = unit.name; }) (list unit)) enabled);
  listsBefore = listing before;
  listsWantedBy = listing (unit: unit.wantedBy ++ unit.requiredBy);

  declared =
    name: lib.optionals (units ? ${name}) (after units.${name}) ++ listsBefore.${name} or [ ];

  hasDefaultDependencies =
    name:
    !lib.elem (units.${name}.unitConfig.DefaultDependencies or true) [
      false
      "false"
      "no"
    ];

  # A target also waits for what it pulls in, unless that is ordered after it.
  implied =
    target:
    lib.filter (name: !lib.elem target (declared name) && hasDefaultDependencies name) (
      units.${target}.wants or [ ]
      ++ units.${target}.requires or [ ]
      ++ listsWantedBy.${target} or [ ]
    );

  earlier = name: declared name ++ lib.optionals (lib.hasSuffix ".target" name) (implied name);
in
{
  inherit after before units;

  # Every unit that starts before `name`, as `key`, with a shortest `path` to it. The search does
  # not go on behind the units of `until`.
  predecessors =
    {
      name,
      until ? [ ],
    }:
    let
      step =
        { key, path }:
        map (unit: {
          key = unit;
          path = path ++ [ unit ];
        }) (lib.optionals (!lib.elem key until) (earlier key));
    in
    builtins.genericClosure {
      startSet = step {
        key = name;
        path = [ name ];
      };
      operator = step;
    };
}
