{
  lib,
  pkgs,
  worker,
  ...
}:
let
  slipway = import ../../.. { inherit pkgs; };
  withoutNixpkgs = import ../../.. {
    nixpkgs = throw "the modules and the overlay need no nixpkgs";
  };
in
{
  "the modules build the program that default.nix offers" = {
    module.imports = [
      withoutNixpkgs.nixosModules.default
      worker
    ];
    check =
      config:
      config.systemd.services ? scuttle
      && config.services.slipway.package.drvPath == slipway.packages.slipway.drvPath;
  };

  "the overlay adds each program" = {
    module = { };
    check =
      _:
      let
        extended = pkgs.extend withoutNixpkgs.overlays.default;
      in
      lib.all (name: extended.${name}.drvPath == slipway.packages.${name}.drvPath) [
        "slipway"
        "slipway-addons"
      ];
  };
}
