controllerManager:
  manager:
    # The chart in Kueue's repository defaults to a staging image.
    image: {repository: registry.k8s.io/kueue/kueue, tag: v0.17.0, pullPolicy: IfNotPresent}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists}
managerConfig:
  # Only Jobs. With the integration for pods, no flannel pod could be made while Kueue is down.
  controllerManagerConfigYaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    leaderElection: {leaderElect: true}
    integrations:
      frameworks: [batch/job]
