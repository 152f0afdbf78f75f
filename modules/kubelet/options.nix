{
  config,
  lib,
  pkgs,
  ...
}:
let
  slipway = config.services.slipway;
  slipwayTypes = import ../lib/types.nix { inherit lib; };

  taint = lib.types.submodule {
    options = {
      key = lib.mkOption {
        type = lib.types.nonEmptyStr;
        description = "The taint's key.";
      };
      value = lib.mkOption {
        type = lib.types.str;
        default = "";
        description = "The taint's value.";
      };
      effect = lib.mkOption {
        type = lib.types.enum [
          "NoSchedule"
          "PreferNoSchedule"
          "NoExecute"
        ];
        default = "NoSchedule";
        description = "What happens to pods that do not tolerate it.";
      };
    };
  };
in
{
  options.services.slipway.kubelet = {
    enable = lib.mkOption {
      type = lib.types.bool;
      default = slipway.enable;
      defaultText = lib.literalExpression "config.services.slipway.enable";
      description = "Whether to run kubelet.";
    };

    package = lib.mkPackageOption pkgs "kubernetes" { };

    nodeName = lib.mkOption {
      type = slipwayTypes.nodeName;
      default = lib.toLower config.networking.hostName;
      defaultText = lib.literalExpression "lib.toLower config.networking.hostName";
      description = "The name of this machine's Node. Set it when the host name comes from DHCP.";
    };

    labels = lib.mkOption {
      type = lib.types.attrsOf lib.types.str;
      default = { };
      example."topology.kubernetes.io/zone" = "rack-1";
      description = "Labels that kubelet gives the Node when it creates it.";
    };

    taints = lib.mkOption {
      type = lib.types.listOf taint;
      default = [ ];
      description = "Taints that kubelet gives the Node when it creates it.";
    };

    settings = lib.mkOption {
      type = lib.types.submodule { freeformType = (pkgs.formats.json { }).type; };
      default = { };
      example = {
        clusterDNS = [ "10.96.0.10" ];
        maxPods = 200;
      };
      description = "The KubeletConfiguration, in Kubernetes' own spelling.";
    };

    extraArgs = lib.mkOption {
      type = lib.types.listOf lib.types.str;
      default = [ ];
      example = [ "--node-ip=192.0.2.11" ];
      description = "Further arguments for kubelet, each passed as it is written.";
    };
  };
}
