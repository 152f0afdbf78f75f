# What every machine of a VM test has: one card, eth0, which leads only to the other machines.
{ lib, ... }:
{
  virtualisation = {
    cores = 2;
    diskSize = lib.mkDefault 4096;
    interfaces.eth0.vlan = 1;
    qemu.networkingOptions = lib.mkForce [ ];
    vlans = [ ];
  };

  # A serial line is slow, above all without KVM. A test that fails prints the journal itself.
  services.journald.extraConfig = lib.mkAfter "MaxLevelConsole=warning";
}
