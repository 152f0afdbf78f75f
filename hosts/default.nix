# One definition of the fleet, as nixos-rebuild and as colmena read it.
{
  nixpkgs,
  slipway,
  ownFiles ? ./machines,
}:
let
  inherit (nixpkgs) lib;
  system = "x86_64-linux";
  machines = import ./machines.nix;

  # The machine's disks, boot loader, network and SSH keys, as it was installed with them.
  ownModule =
    name:
    let
      file = ownFiles + "/${name}/configuration.nix";
    in
    if builtins.pathExists file then file else ./placeholder.nix;

  modules = name: machine: [
    slipway.nixosModules.default
    machine.module
    (ownModule name)
    {
      # The certificates have this name, whichever the machine was installed with.
      networking.hostName = lib.mkForce name;
      nixpkgs.hostPlatform = lib.mkOptionDefault system;
    }
  ];
in
{
  nixosConfigurations = lib.mapAttrs (
    name: machine: lib.nixosSystem { modules = modules name machine; }
  ) machines;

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
          permissions = if lib.hasSuffix ".crt" file then "0644" else "0600";
        }) config.fleet.secrets;
      };
    }
  ) machines;
}
