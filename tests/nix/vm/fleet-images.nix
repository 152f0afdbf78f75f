# The images that the example fleet's add-ons name, and busybox, made from nixpkgs' packages for
# machines without the internet. They are in the form of services.slipway.containerd.images.
{ pkgs }:
let
  inherit (pkgs) lib;

  # Each program is copied, so that the rest of its package stays out of the image.
  image =
    name:
    {
      programs ? { },
      tools ? [ ],
      entrypoint ? [ ],
      manifest ? null,
    }:
    pkgs.dockerTools.buildImage {
      name = lib.head (lib.splitString ":" name);
      tag = lib.last (lib.splitString ":" name);
      compressor = "none";
      config = {
        Entrypoint = entrypoint;
        Env = [ "PATH=/bin:${lib.makeBinPath tools}" ];
      };
      extraCommands = ''
        mkdir -p etc run tmp
        # nft and iptables look up protocols by name.
        printf '%s\n' 'icmp 1 ICMP' 'tcp 6 TCP' 'udp 17 UDP' 'sctp 132 SCTP' >etc/protocols
      ''
      + lib.concatLines (lib.mapAttrsToList (path: from: "install -D ${from} .${path}") programs)
      + lib.optionalString (manifest != null) ''
        if ! grep -qF 'image: ${name}' ${manifest}; then
          echo "${manifest} does not name ${name}: mend tests/nix/vm/fleet-images.nix" >&2
          exit 1
        fi
      '';
    };

  flannelManifest = "${pkgs.flannel.src}/Documentation/kube-flannel.yml";
  corednsName = lib.head (
    builtins.match ".*image: ([^\n]+).*" (builtins.readFile ../../../hosts/addons/coredns.yaml)
  );
in
lib.mapAttrs image {
  "registry.k8s.io/kube-proxy:v${pkgs.kubernetes.version}" = {
    programs."/bin/kube-proxy" = "${pkgs.kubernetes}/bin/kube-proxy";
    tools = [ pkgs.nftables ];
  };

  "ghcr.io/flannel-io/flannel:v${pkgs.flannel.version}" = {
    programs."/opt/bin/flanneld" = "${pkgs.flannel}/bin/flannel";
    tools = [
      pkgs.iptables
      pkgs.busybox
    ];
    manifest = flannelManifest;
  };

  "ghcr.io/flannel-io/flannel-cni-plugin:v${pkgs.cni-plugin-flannel.version}" = {
    programs."/flannel" = "${pkgs.cni-plugin-flannel}/bin/flannel";
    tools = [ pkgs.busybox ];
    manifest = flannelManifest;
  };

  ${corednsName} = {
    programs."/coredns" = "${pkgs.coredns}/bin/coredns";
    entrypoint = [ "/coredns" ];
  };

  "docker.io/library/busybox:1.37".tools = [ pkgs.busybox ];
}
