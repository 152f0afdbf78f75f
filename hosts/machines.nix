# Each machine by host name: its address, and its own module.
{
  control-plane = {
    address = "192.0.2.10";
    module = ./control-plane.nix;
  };
  worker-1 = {
    address = "192.0.2.11";
    module = ./worker.nix;
  };
  worker-2 = {
    address = "192.0.2.12";
    module = ./worker.nix;
  };
}
