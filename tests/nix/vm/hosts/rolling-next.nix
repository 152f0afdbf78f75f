# A new generation on the same kernel.
{ environment.etc."generation".text = "next"; }
