# Option types that several modules use.
{ lib }:
{
  # A Nix path would be copied into the store, which every user can read.
  secretFile =
    lib.types.addCheck (lib.types.strMatching "/.+") (path: !lib.hasPrefix builtins.storeDir path)
    // {
      description = "absolute path outside the Nix store, as a string";
    };

  # "kubelet" and "kubelet.service" name the same unit.
  unit = lib.types.strMatching "[A-Za-z0-9:_.@\\-]+" // {
    description = "systemd unit name";
    merge =
      location: definitions:
      let
        name = lib.mergeEqualOption location definitions;
        hasSuffix = builtins.match ".*\\.(service|target|socket|mount|device|path)" name != null;
      in
      if hasSuffix then name else "${name}.service";
  };

  nodeName = lib.types.strMatching "[a-z0-9]([-a-z0-9.]*[a-z0-9])?" // {
    description = "Node name: lower-case letters, digits, dots and dashes";
  };
}
