# Each machine by host name: the address that it already has, and its role.
# The other files find the control plane by its name, so keep that.
# A machine's own configuration.nix and hardware-configuration.nix go in machines/<name>/.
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
