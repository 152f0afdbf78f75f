{
  config,
  lib,
  pkgs,
  utils,
  ...
}:
let
  cfg = config.services.slipway.containerd;
  confinement = import ../lib/confinement.nix { inherit lib; };

  builtPauseImage = "localhost/slipway-pause:1";

  # containerd and kubelet compare names as text, so a short name would not count as pinned.
  isQualified = name: builtins.match "(localhost|[^/]+[.:][^/]+)/.*[^/]+:[^/]+" name != null;

  importCommand = utils.escapeSystemdExecArgs (
    [
      (lib.getExe' config.services.slipway.package "slipway-images")
      "import"
    ]
    ++ lib.optional (socket != null) "--cri-socket=${socket}"
    ++ lib.mapAttrsToList (name: archive: "${name}=${archive}") cfg.images
  );

  containerd = config.virtualisation.containerd;
  socket = containerd.args.address or containerd.settings.grpc.address or null;
in
{
  options.services.slipway.containerd = {
    pauseImage = lib.mkOption {
      type = lib.types.str;
      default = builtPauseImage;
      example = "registry.k8s.io/pause:3.10.2";
      description = ''
        The image of every pod's sandbox, with its registry and tag. kubelet never collects it. The
        default is built from nixpkgs and preloaded, so that it needs no registry.
      '';
    };

    images = lib.mkOption {
      type = lib.types.attrsOf lib.types.path;
      default = { };
      example = lib.literalExpression ''{ "registry.example.org/agent:1.2" = ./agent.tar; }'';
      description = ''
        Docker or OCI archives, plain or compressed with gzip or zstd, to import before kubelet
        starts. Each gets the name that it has here, and is pinned so that kubelet never collects
        it.
      '';
    };
  };

  config = lib.mkIf cfg.enable {
    virtualisation.containerd.settings.plugins."io.containerd.grpc.v1.cri".sandbox_image =
      cfg.pauseImage;

    services.slipway.containerd.images = lib.mkIf (cfg.pauseImage == builtPauseImage) {
      ${builtPauseImage} = lib.mkDefault (
        pkgs.dockerTools.buildImage {
          name = "slipway-pause";
          config.Entrypoint = [ "${config.services.slipway.kubelet.package.pause}/bin/pause" ];
        }
      );
    };

    systemd.services.slipway-images = lib.mkIf (cfg.images != { }) {
      description = "Preloaded container images";
      wantedBy = [ "multi-user.target" ];
      wants = [ "containerd.service" ];
      after = [ "containerd.service" ];
      before = [ "kubelet.service" ];
      serviceConfig = confinement.offline // {
        Type = "oneshot";
        RemainAfterExit = true;
        ExecStart = importCommand;
        TimeoutStartSec = lib.mkDefault 600;
        # An archive outside the store may be another user's.
        CapabilityBoundingSet = lib.mkDefault "CAP_DAC_READ_SEARCH";
      };
    };

    assertions = map (name: {
      assertion = isQualified name;
      message = ''
        services.slipway.containerd: the image name "${name}" lacks its registry or its tag, so
        kubelet could collect the image. Write it in full, like "docker.io/library/busybox:1.37".
      '';
    }) (lib.unique ([ cfg.pauseImage ] ++ lib.attrNames cfg.images));
  };
}
