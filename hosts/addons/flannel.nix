# flannel's own manifest, with two changes:
# - Its tunnel ends at the Node's address, which need not be that of the default route.
# - The bridge takes a new address, because a Node that joins again gets another range for its pods.
pkgs:
let
  variable = "{name: FLANNELD_IFACE, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}";
in
pkgs.runCommandLocal "kube-flannel.yaml" { } ''
  substitute ${pkgs.flannel.src}/Documentation/kube-flannel.yml $out \
    --replace-fail '- name: POD_NAMESPACE' $'- ${variable}\n        - name: POD_NAMESPACE' \
    --replace-fail '"hairpinMode": true,' '"hairpinMode": true, "forceAddress": true,'
''
