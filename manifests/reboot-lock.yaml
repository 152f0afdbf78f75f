# The fleet lock, which `services.slipway.reboot` and `slipway reboot` need.
#
# Every node can then change the lock, and so stall or hasten the others' reboots. It can also read other
# Nodes, which is how it sees that a holder is gone for good, whether its pods have anywhere to go, and whether
# the cluster can spare it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: slipway-reboot
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: slipway:reboot-lock
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [slipway-reboot]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: slipway:reboot-lock
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: slipway:reboot-lock
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:nodes
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: slipway:see-holders
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: slipway:see-holders
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: slipway:see-holders
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:nodes
