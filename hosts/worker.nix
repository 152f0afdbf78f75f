# A worker that joins by TLS bootstrap, and leaves no Node behind when it shuts down.
{
  imports = [ ./common.nix ];

  fleet.secrets.bootstrap-token = "root";

  services.slipway = {
    kubelet.bootstrap.tokenFile = "/var/lib/secrets/bootstrap-token";
    scuttle.delete = true;
  };
}
