# Gives load balancers time, and is told nothing about its storage pods.
{
  services.slipway.scuttle.drainDelay = 15;
}
