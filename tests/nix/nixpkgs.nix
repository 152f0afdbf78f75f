# The nixpkgs to evaluate with: the checkout that NIXPKGS names, else the locked one.
let
  inherit ((builtins.fromJSON (builtins.readFile ../../flake.lock)).nodes.nixpkgs) locked;
  checkout = builtins.getEnv "NIXPKGS";
in
if checkout != "" then
  checkout
else
  builtins.fetchTarball {
    url = "https://github.com/${locked.owner}/${locked.repo}/archive/${locked.rev}.tar.gz";
    sha256 = locked.narHash;
  }
