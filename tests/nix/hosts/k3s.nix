# NixOS's own k3s module, with a stand-in for the program that is as awkward as the real agent:
#
# - containerd is its child, and so is a balancer on loopback, its only way to the API server. Both
#   die with it, and the containers do not.
# - containerd logs into a pipe, which nothing of the agent's reads while that is suspended.
# - It is kubelet itself, and takes its time to start, although its unit counts as started at once.
# - It writes its kubeconfig only when it first starts, below a data directory from its file.
# - Its Node's name is not the host's.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (config.services.slipway) kubelet;
  systemd = config.systemd.package;

  dataDir = "/srv/k3s";
  socket = "/run/k3s/containerd/containerd.sock";

  kubeconfig = builtins.toJSON {
    apiVersion = "v1";
    kind = "Config";
    current-context = "local";
    clusters = lib.singleton {
      name = "local";
      cluster = {
        server = "https://127.0.0.1:6444";
        tls-server-name = "192.168.1.1";
        certificate-authority = kubelet.caFile;
      };
    };
    users = lib.singleton {
      name = "user";
      user.client-certificate = kubelet.certFile;
      user.client-key = kubelet.keyFile;
    };
    contexts = lib.singleton {
      name = "local";
      context.cluster = "local";
      context.user = "user";
    };
  };
  settings = builtins.toJSON (
    kubelet.settings
    // {
      apiVersion = "kubelet.config.k8s.io/v1beta1";
      kind = "KubeletConfiguration";
      cgroupDriver = "systemd";
      containerRuntimeEndpoint = "unix://${socket}";
    }
  );

  program = pkgs.writeShellScriptBin "k3s" ''
    set -e
    child() { exec setpriv --pdeathsig KILL "$@"; }

    child ${systemd}/bin/systemd-socket-activate --listen=127.0.0.1:6444 \
      ${systemd}/lib/systemd/systemd-socket-proxyd 192.168.1.1:6443 &

    isSuspended() { [[ $(</proc/$$/stat) == *") T "* ]]; }
    exec 3> >(while IFS= read -r line; do
      while isSuspended; do sleep 1; done
      echo "$line"
    done)
    # A node with many pods would fill the pipe by itself.
    (
      while test -e /proc/$$ && ! isSuspended; do sleep 1; done
      if isSuspended; then printf '%0200000d\n' 0 >&3; fi
    ) &
    child containerd --config ${config.virtualisation.containerd.args.config} >&3 2>&3 &
    exec 3>&-

    until ctr --address ${socket} version && test -s ${kubelet.keyFile}; do sleep 1; done
    ${config.systemd.services.slipway-images.serviceConfig.ExecStart}

    mkdir -p ${dataDir}/agent
    echo ${lib.escapeShellArg kubeconfig} > ${dataDir}/agent/kubelet.kubeconfig
    echo ${lib.escapeShellArg settings} > ${dataDir}/agent/kubelet.json
    exec ${kubelet.package}/bin/kubelet --config=${dataDir}/agent/kubelet.json \
      --kubeconfig=${dataDir}/agent/kubelet.kubeconfig --hostname-override=worker-1 \
      ${toString kubelet.extraArgs}
  '';
in
{
  lab.render = {
    units = [ "k3s.service" ];
    files.${builtins.unsafeDiscardStringContext "${program}/bin/k3s"} = program.text;
  };

  services.k3s = {
    enable = true;
    package = program;
    role = "agent";
    serverAddr = "https://192.168.1.1:6443";
    tokenFile = "/var/lib/secrets/token";
    extraFlags = [ "--with-node-id" ];
  };
  environment.etc."rancher/k3s/config.yaml".text = "data-dir: ${dataDir}\n";

  services.slipway = {
    kubelet.enable = false;
    scuttle = {
      nodeName = "worker";
      delete = true;
      permanentJoinToken = true;
    };
  };

  virtualisation.containerd.settings.grpc.address = socket;
  systemd.services = {
    containerd.enable = false;
    slipway-images.enable = false;
    k3s.path = [
      pkgs.containerd
      pkgs.iproute2
      pkgs.iptables
      pkgs.runc
      pkgs.util-linux
    ];
  };
}
