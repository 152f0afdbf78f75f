# Finds the file system that a path is on.
{ config, lib }:
rec {
  isWithin = folder: path: lib.hasPrefix "${lib.removeSuffix "/" folder}/" "${path}/";

  # One of `fileSystems`, or null.
  holding =
    path:
    lib.findFirst (mount: isWithin mount.mountPoint path) null (
      lib.sortOn (mount: -lib.stringLength mount.mountPoint) (lib.attrValues config.fileSystems)
    );
}
