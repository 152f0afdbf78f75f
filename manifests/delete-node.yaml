# Lets each kubelet delete its own Node, which `services.slipway.scuttle.delete` needs.
#
# The API server must run the NodeRestriction admission plugin: that is what confines a node to
# itself. A node that can delete itself can register again without the taints that you gave it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway:delete-node
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slipway:delete-node
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slipway:delete-node
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:nodes
