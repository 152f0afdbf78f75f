# Runs the cases of every other file here, and throws if one fails. A case has a `module`, and one
# of:
#
#   refused = "text";     exactly one of Slipway's assertions fails, and its message has the text
#   warned = "text";      a warning has the text
#   check = config: …;    no assertion fails, and the function returns true
#   invalid = config: …;  an option's type rejects what the function reads
#
# With `release = "25.11"`, NixOS and the modules take themselves to be of that release.
{
  nixpkgs ? import ../nixpkgs.nix,
  only ? ".*",
  # The manual's examples are written to the store, which `nix flake check --no-build` does not
  # allow.
  without ? [ ],
}:
let
  pkgs = import nixpkgs {
    system = "x86_64-linux";
    config = { };
    overlays = [ ];
  };
  inherit (pkgs) lib;

  # The smallest whole worker, for cases to import.
  worker.services.slipway = {
    enable = true;
    kubelet = {
      server = "https://192.0.2.10:6443";
      caFile = "/var/lib/secrets/ca.crt";
      bootstrap.tokenFile = lib.mkDefault "/var/lib/secrets/bootstrap-token";
    };
  };

  libOf =
    release:
    lib.extend (
      _: previous: {
        trivial = previous.trivial // {
          inherit release;
        };
      }
    );

  problem =
    case:
    let
      inherit
        (import "${nixpkgs}/nixos/lib/eval-config.nix" {
          system = null;
          lib = if case ? release then libOf case.release else lib;
          modules = [
            ../../../modules
            case.module
            {
              nixpkgs = { inherit pkgs; };
              system.stateVersion = lib.mkDefault "26.05";
            }
          ];
        })
        config
        options
        ;
      ours = option: lib.concatLists (import ../render/ours.nix { inherit lib; } option);
      oneLine = text: toString (lib.splitString "\n" text);
      refusals = map (check: oneLine check.message) (
        lib.filter (check: !check.assertion) (ours options.assertions)
      );
      unless = holds: text: if holds then null else text;
    in
    if case ? invalid then
      unless (!(builtins.tryEval (lib.deepSeq (case.invalid config) true)).success) "was accepted"
    else if case ? refused then
      unless (
        lib.length refusals == 1 && lib.hasInfix case.refused (lib.head refusals)
      ) "was refused with ${builtins.toJSON refusals}"
    else if refusals != [ ] then
      "was refused with ${builtins.toJSON refusals}"
    else if case ? warned then
      unless (lib.any (text: lib.hasInfix case.warned (oneLine text)) (
        ours options.warnings
      )) "gave no such warning"
    else
      unless (case.check config) "does not hold";

  files = lib.filter (
    file: !lib.elem file ([ "default.nix" ] ++ without) && lib.hasSuffix ".nix" file
  ) (lib.attrNames (builtins.readDir ./.));
  cases = lib.filterAttrs (name: _: builtins.match only name != null) (
    lib.mergeAttrsList (
      map (
        file:
        lib.mapAttrs' (name: lib.nameValuePair "${lib.removeSuffix ".nix" file}: ${name}") (
          import ./${file} { inherit lib pkgs worker; }
        )
      ) files
    )
  );
  failures = lib.filterAttrs (_: text: text != null) (
    lib.mapAttrs (name: case: builtins.addErrorContext "in the case '${name}'" (problem case)) cases
  );
in
if cases == { } then
  throw "no case matches '${only}'"
else if failures == { } then
  "evaluation: ${toString (lib.length (lib.attrNames cases))} passed, 0 failed"
else
  throw (lib.concatStrings (lib.mapAttrsToList (name: text: "\nFAIL ${name}: ${text}") failures))
