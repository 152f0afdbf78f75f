{
  lib,
  pkgs,
  worker,
  ...
}:
let
  beside = name: settings: more: {
    imports = [ more ];
    services.slipway.scuttle.enable = true;
    services.${name} = {
      enable = true;
    }
    // settings;
  };
  k3s = beside "k3s";
  rke2 = beside "rke2";
  agent = {
    role = "agent";
    serverAddr = "https://192.0.2.10:6443";
    tokenFile = "/var/lib/secrets/token";
  };

  scuttle = config: config.services.slipway.scuttle;
  clear = config: config.systemd.services.scuttle-clear-pods;
  stopsWith = flag: config: lib.hasInfix flag (clear config).serviceConfig.ExecStop;

  findsEdge = module: {
    inherit module;
    check =
      config:
      (scuttle config).kubeconfigPath == "/srv/data/agent/kubelet.kubeconfig"
      && (scuttle config).nodeName == "edge-1"
      && config.warnings == [ ];
  };
  inFile = text: findsEdge (k3s agent { environment.etc."rancher/k3s/config.yaml".text = text; });
  edge = {
    data-dir = "/srv/data";
    with-node-id = true;
    node-name = "edge-1";
  };

  silent = module: {
    inherit module;
    check = config: config.warnings == [ ];
  };
in
{
  "k3s outlasts the clean-up, which needs its containerd" = {
    module = k3s { nodeName = "edge-1"; } { };
    check =
      config:
      (scuttle config).kubeletService == "k3s.service"
      && (scuttle config).criService == "k3s.service"
      && (scuttle config).criSocket == "/run/k3s/containerd/containerd.sock"
      && (scuttle config).nodeName == "edge-1"
      && (scuttle config).kubeconfigPath == "/var/lib/rancher/k3s/agent/kubelet.kubeconfig"
      && lib.elem "k3s.service" (clear config).after
      && (clear config).before == [ ]
      && !((clear config).serviceConfig ? ExecStart)
      && !stopsWith "--kubelet-stopped" config
      && stopsWith "--bundled=true" config
      && stopsWith "--kubelet-unit=k3s.service" config
      && stopsWith "--control-plane=true" config
      && lib.hasInfix "--control-plane" config.systemd.services.scuttle.serviceConfig.ExecStart
      && lib.hasInfix "ConditionPathExists=!/var/lib/slipway/left" (
        config.systemd.units."k3s.service".text
      );
  };

  "k3s without its place in the order" = {
    module = k3s { } { services.slipway.scuttle.criService = null; };
    refused = "k3s's containerd stops with k3s";
  };

  "an RKE2 agent" = {
    module = rke2 agent { };
    check =
      config:
      (scuttle config).criService == "rke2-agent.service"
      && (scuttle config).kubeconfigPath == "/var/lib/rancher/rke2/agent/kubelet.kubeconfig"
      && stopsWith "--control-plane=false" config
      && config.warnings == [ ];
  };

  "RKE2 beside Slipway's own kubelet" = {
    module = rke2 agent worker;
    refused = "two kubelets";
  };

  "flags in a list" = findsEdge (
    k3s (agent // { extraFlags = [ "--data-dir=/srv/data/" "--node-name Edge-1" ]; }) { }
  );
  "flags in a string" = findsEdge (
    rke2 (agent // { extraFlags = "--with-node-id -d '/srv/data' --node-name=edge-1"; }) { }
  );
  "variables" = findsEdge (
    k3s agent {
      systemd.services.k3s.environment = {
        K3S_DATA_DIR = "/srv/data";
        K3S_NODE_NAME = "edge-1";
      };
    }
  );
  "the usual file" = inFile "data-dir: /srv/data\nnode-name: edge-1\n";
  "a file in JSON" = inFile (builtins.toJSON (edge // { debug = true; }));
  "a file as Windows saves it, with comments" = inFile (
    builtins.fromJSON ''"\ufeff"''
    + "data-dir: \"/srv/data\" # The big disk.\r\n# data-dir: /old\r\nnode-name: 'edge-1'\r\n"
  );
  "a later drop-in, and a flag, win" = findsEdge (
    k3s (agent // { nodeName = "edge-1"; }) {
      environment.etc."rancher/k3s/config.yaml".text = "data-dir: /old\nnode-name: old\n";
      environment.etc."rancher/k3s/config.yaml.d/disk.yaml".text = "data-dir: /srv/data\n";
    }
  );
  "a generated file" = findsEdge (
    rke2 (agent // { configPath = (pkgs.formats.yaml { }).generate "config.yaml" edge; }) { }
  );
  "a written file" = findsEdge (
    k3s (agent // { configPath = pkgs.writeText "config.yaml" (builtins.toJSON edge); }) { }
  );

  "a template of sops-nix in the usual place" = findsEdge (
    k3s agent {
      options.sops.templates = lib.mkOption { };
      config.sops.templates.k3s = {
        path = "/etc/rancher/k3s/config.yaml";
        content = builtins.toJSON edge;
      };
    }
  );
  "flags that come from our options" = {
    module = k3s agent (
      { config, ... }:
      {
        services.slipway.scuttle.nodeName = "edge-1";
        services.k3s.extraFlags = [ "--node-name=${(scuttle config).nodeName}" ];
      }
    );
    check = config: (scuttle config).nodeName == "edge-1" && config.warnings == [ ];
  };

  "a secret among the drop-ins" = {
    module = k3s agent {
      options.age.secrets = lib.mkOption { };
      config.age.secrets.k3s.path = "/etc/rancher/k3s/config.yaml.d/more.yaml";
    };
    warned = "cannot read /etc/rancher/k3s/config.yaml.d/more.yaml";
  };
  "a file that only the machine has" = {
    module = k3s (agent // { configPath = "/run/secrets/k3s.yaml"; }) { };
    warned = "cannot read /run/secrets/k3s.yaml";
  };
  "such a file, with the path given" = silent (
    k3s (agent // { configPath = "/run/secrets/k3s.yaml"; }) {
      services.slipway.scuttle.kubeconfigPath = "/srv/data/agent/kubelet.kubeconfig";
    }
  );

  "an external containerd outlasts k3s, and k3s the clean-up" = {
    module = k3s (
      agent // { extraFlags = [ "--container-runtime-endpoint unix:///run/pods/containerd.sock" ]; }
    ) { virtualisation.containerd.enable = true; };
    check =
      config:
      (scuttle config).criSocket == "unix:///run/pods/containerd.sock"
      && (scuttle config).criService == "containerd.service"
      && lib.elem "containerd.service" config.systemd.services.k3s.after
      && lib.elem "k3s.service" (clear config).after
      && (clear config).before == [ ]
      && lib.hasInfix "After=containerd.service k3s.service" (
        config.systemd.units."cri-containerd-.scope".text
      );
  };
  "an external containerd that is missing" = {
    module = k3s { extraFlags = "--container-runtime-endpoint=/run/containerd.sock"; } { };
    refused = "this machine has no such unit";
  };
  "Docker" = {
    module = k3s { extraFlags = [ "--docker" ]; } { };
    warned = "runs its pods in Docker";
  };

  "a server without an agent" = {
    module = k3s { disableAgent = true; } { };
    refused = "has no Node to drain";
  };
  "a server whose file disables its agent" = {
    module = k3s { } {
      environment.etc."rancher/k3s/config.yaml".text = builtins.toJSON {
        disable-agent = true;
        node-name = "a";
      };
    };
    refused = "has no Node to drain";
  };

  "an agent that deletes its Node" = {
    module = rke2 agent { services.slipway.scuttle.delete = true; };
    warned = "needs its join token";
  };
  "one whose token lasts" = silent (
    k3s agent {
      services.slipway.scuttle.delete = true;
      services.slipway.scuttle.permanentJoinToken = true;
    }
  );

  "RKE2's own graceful shutdown" = {
    module = rke2 { gracefulNodeShutdown.enable = true; } { };
    warned = "Turn it off in services.rke2.gracefulNodeShutdown";
  };
  "one in kubelet's settings" = {
    module = k3s { extraKubeletConfig.shutdownGracePeriod = "30s"; } { };
    warned = "Turn it off in services.k3s.extraKubeletConfig";
  };

  "RKE2's kubelet gets the upstreams" = {
    module = rke2 { } {
      services.slipway.dns.enable = true;
      environment.etc."rancher/rke2/config.yaml".text = ''
        cluster-dns: # Dual stack.
          - 10.9.0.10
          # - 10.8.0.10
          - "fd00::a"
        node-label:
          - a=b
      '';
    };
    check =
      config:
      let
        inherit (config.services.slipway) dns;
        unit = config.systemd.services.rke2-server;
      in
      unit.environment.RKE2_RESOLV_CONF == dns.kubeletResolvConf
      && lib.elem "nss-lookup.target" unit.after
      && toString dns.clusterDNS == "10.9.0.10 fd00::a";
  };
  "a flag that gives it the host's resolver" = {
    module = rke2 { extraFlags = [ "--resolv-conf=/etc/resolv.conf" ]; } {
      services.slipway.dns.enable = true;
    };
    refused = "makes a loop";
  };
}
