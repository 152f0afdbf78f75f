{
  lib,
  pkgs,
  worker,
}:
let
  checkOf =
    config: lib.findFirst (check: check.name == "slipway-settings") null config.system.checks;
in
{
  "the build checks the file and the daemon's flags, but not extraArgs" = {
    module = {
      imports = [ worker ];
      services.slipway.scuttle = {
        metrics.enable = true;
        neverEvict = [ "a in (b" ];
        extraArgs = [ "--api-patience=1m" ];
      };
    };
    check =
      config:
      let
        daemon = builtins.fromJSON (checkOf config).daemon;
      in
      (checkOf config).typed == config.environment.etc."slipway/flags.json".text
      && daemon.metrics-address == "127.0.0.1:9753"
      && daemon.never-evict == [ "a in (b" ]
      && daemon.node == config.services.slipway.scuttle.nodeName
      && !(daemon ? api-patience);
  };

  "a builder that cannot run the program skips the check" = {
    module = {
      imports = [ worker ];
      nixpkgs.pkgs = lib.mkForce pkgs.pkgsCross.aarch64-multiplatform;
    };
    check = config: checkOf config == null;
  };
}
