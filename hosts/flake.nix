{
  description = "A Kubernetes fleet on Slipway";

  inputs = {
    nixpkgs.url = "github:NixOS/nixpkgs/nixos-unstable";
    slipway = {
      url = "git+file:///path/to/slipway"; # Replace this with where you keep Slipway.
      inputs.nixpkgs.follows = "nixpkgs";
    };
    # colmena 0.4, which nixpkgs has, needs no input. For 0.5, add this one:
    # colmena.url = "github:zhaofengli/colmena";
  };

  outputs =
    { nixpkgs, slipway, ... }@inputs:
    let
      fleet = import ./. { inherit nixpkgs slipway; };
    in
    fleet
    // nixpkgs.lib.optionalAttrs (inputs ? colmena) {
      colmenaHive = inputs.colmena.lib.makeHive fleet.colmena;
    };
}
