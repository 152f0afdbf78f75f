# One definition of the fleet, as nixos-rebuild and as colmena read it.
{ nixpkgs, slipway }:
let
  inherit (nixpkgs) lib;
  system = "x86_64-linux";
  machines = import ./machines.nix;

  modules = name: machine: [
    slipway.nixosModules.default
    machine.module
    {
      networking.hostName = name;
      nixpkgs.hostPlatform = lib.mkDefault system;
    }
  ];
in
{
  nixosConfigurations = lib.mapAttrs (name: machine: lib.nixosSystem { modules = modules name machine; }) machines;

  colmena = {
    meta.nixpkgs = nixpkgs.legacyPackages.${system};
  }
  // lib.mapAttrs (
    name: machine:
    { config, ... }:
    {
      imports = modules name machine;
      deployment = {
        targetHost = machine.address;
        keys = lib.mapAttrs (file: user: {
          inherit user;
          # A command, so that no secret enters the store or the repository.
          keyCommand = [
            "cat"
            "secrets/${name}/${file}"
          ];
          # The default, /run/keys, is empty after a reboot.
          destDir = "/var/lib/secrets";
          permissions = config.systemd.tmpfiles.settings.fleet-secrets."/var/lib/secrets/${file}".z.mode;
        }) config.fleet.secrets;
      };
    }
  ) machines;
}
