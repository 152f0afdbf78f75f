# Has only a token at its first boot.
{
  services.slipway = {
    kubelet = {
      certFile = null;
      keyFile = null;
      bootstrap.tokenFile = "/var/lib/secrets/bootstrap-token";
    };
    scuttle.delete = true;
  };
}
