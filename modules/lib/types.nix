# Option types that several modules use.
{ lib }:
let
  # "kubelet" and "kubelet.service" name the same unit.
  unitName =
    name:
    if builtins.match ".*\\.(service|target|socket|mount|device|path)" name != null then
      name
    else
      "${name}.service";
in
{
  inherit unitName;

  # A Nix path would be copied into the store, which every user can read.
  secretFile =
    lib.types.addCheck (lib.types.strMatching "/.+") (path: !lib.hasPrefix builtins.storeDir path)
    // {
      description = "absolute path outside the Nix store, as a string";
    };

  unit = lib.types.strMatching "[A-Za-z0-9:_.@\\-]+" // {
    description = "systemd unit name";
    merge = location: definitions: unitName (lib.mergeEqualOption location definitions);
  };

  nodeName = lib.types.strMatching "[a-z0-9]([-a-z0-9.]*[a-z0-9])?" // {
    description = "Node name: lower-case letters, digits, dots and dashes";
  };
}
