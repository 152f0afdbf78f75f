# Applies one add-on, whose manifest and kubeconfig only root can read.
{
  services.slipway.addons = {
    kubeconfig = "/var/lib/secrets/admin/kubeconfig";
    kubeVersion = "1.34.3";
    install.settings = {
      namespace = "settings";
      pre = [ "/var/lib/secrets/admin/settings.yaml" ];
    };
  };
}
