# The example fleet: each machine's own module, by host name.
{
  control-plane = ./control-plane.nix;
  worker-1 = ./worker.nix;
}
