# The NixOS VM tests. All but the fleet's are scenarios of tests/scenarios, each with the host that
# it boots and the generations that it deploys.
{ pkgs }:
let
  inherit (pkgs) lib;

  scenarios = {
    TestBootstrap.host = ../hosts/bootstrap.nix;
    TestDNSWithResolved = {
      host = ./hosts/resolved.nix;
      generations = [ ./hosts/resolved-clusterset.nix ];
    };
    TestFleetDeploysAndLeaves = {
      host = ../hosts/worker.nix;
      generations = [
        ../hosts/plain.nix
        ../hosts/upgraded.nix
      ];
    };
    TestHardwareOnNixOS = {
      host = ./hosts/hugepages.nix;
      generations = [
        ./hosts/hugepages-more.nix
        ./hosts/hugepages-too-many.nix
      ];
    };
    TestHooks.host = ../hosts/hooked.nix;
    TestK3sLikeAgent.host = ../hosts/k3s.nix;
    TestPowerOffInPlace.host = ../hosts/in-place.nix;
    TestReboot.host = ../hosts/worker.nix;
    TestRebootKeepsTheNodeAndHoldsABudgetThroughACrash.host = ../hosts/keeper.nix;
    TestRebootWithDhcpcd.host = ../hosts/dhcpcd.nix;
    TestRebootWithNetworkd.host = ../hosts/networkd.nix;
    TestRebootWithStackedInterfaces.host = ../hosts/stacked.nix;
    TestRebootWithStorage.host = ../hosts/storage.nix;
    TestRestarts.host = ../hosts/worker.nix;
    TestRollOnNixOS = {
      host = ./hosts/rolling.nix;
      generations = [
        ./hosts/rolling-broken.nix
        ./hosts/rolling-next.nix
        ./hosts/rolling-offline.nix
      ];
      twoWorkers = true;
    };
    TestShutdownCalledOff.host = ../hosts/keeper.nix;
    TestShutdownPastLogind.host = ../hosts/worker.nix;
    TestShutdownWithoutTheAPIServer.host = ../hosts/worker.nix;
    TestSoftReboot.host = ../hosts/keeper.nix;
    TestUnorderedNetworkClearsNothing.host = ../hosts/unordered.nix;
    TestWipedRoot.host = ../hosts/wiped.nix;
  };
in
lib.mapAttrs' (
  name: scenario:
  lib.nameValuePair "vm-${name}" (import ./scenario.nix ({ inherit name pkgs; } // scenario))
) scenarios
// {
  vm-fleet = import ./fleet.nix { inherit pkgs; };
}
