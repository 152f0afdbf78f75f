# The values that Slipway's own modules give an option.
{ lib }:
option:
map (definition: definition.value) (
  lib.filter (
    definition: lib.hasPrefix (toString ../../../modules) (toString definition.file)
  ) option.definitionsWithLocations
)
