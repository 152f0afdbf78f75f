# Writes /etc/slipway/flags.json, and has the program check its settings when the system is built.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  cfg = config.services.slipway.scuttle;
  inherit (pkgs.stdenv) buildPlatform hostPlatform;
  flags = import ./flags.nix { inherit config lib; };
  program = lib.getExe' cfg.package "slipway";

  check =
    pkgs.runCommand "slipway-settings"
      {
        typed = config.environment.etc."slipway/flags.json".text;
        daemon = builtins.toJSON (flags.node // flags.daemon // flags.departure);
        passAsFile = [
          "typed"
          "daemon"
        ];
      }
      ''
        cp "$typedPath" flags.json
        cp "$daemonPath" scuttle.service.json
        ${program} check-settings flags.json > $out
        ${program} check-settings scuttle.service.json >> $out
      '';
in
{
  config = lib.mkIf cfg.enable {
    environment.etc."slipway/flags.json".text = builtins.toJSON flags.typed;
    system.checks = lib.optional (buildPlatform.canExecute hostPlatform) check;
  };
}
