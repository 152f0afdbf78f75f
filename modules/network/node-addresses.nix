# The addresses in kubelet's --node-ip, where its unit shows that flag.
{ config, lib }:
let
  commandLine = import ../lib/command-line.nix { inherit lib; };
  name = lib.removeSuffix ".service" config.services.slipway.scuttle.kubeletService;
  kubelet = config.systemd.services.${name} or { };
  flag = commandLine.flag "node-ip" (commandLine.ofService kubelet);
in
lib.optionals (flag != null) (lib.splitString "," flag)
