# The second of two nodes.
{
  imports = [ ./fleet-1.nix ];
  lab.number = 2;
}
