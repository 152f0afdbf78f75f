# The least that the API server accepts of the kinds that webhooks mostly match. They are only ever dry-run.
- {apiVersion: v1, kind: ConfigMap}
- {apiVersion: v1, kind: Secret}
- {apiVersion: v1, kind: Namespace}
- apiVersion: v1
  kind: Pod
  spec: &pod
    # What the restricted pod security standard asks for.
    securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
    containers: &containers
      - name: probe
        image: registry.invalid/probe
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
- apiVersion: v1
  kind: Service
  spec: {clusterIP: None}
- apiVersion: v1
  kind: PersistentVolumeClaim
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
- apiVersion: apps/v1
  kind: Deployment
  spec: &workload
    selector: {matchLabels: {app: probe}}
    template: {metadata: {labels: {app: probe}}, spec: *pod}
- {apiVersion: apps/v1, kind: DaemonSet, spec: *workload}
- {apiVersion: apps/v1, kind: StatefulSet, spec: *workload}
- apiVersion: batch/v1
  kind: Job
  spec: &job
    template: {spec: {restartPolicy: Never, containers: *containers}}
- apiVersion: batch/v1
  kind: CronJob
  spec: {schedule: "@yearly", jobTemplate: {spec: *job}}
- apiVersion: networking.k8s.io/v1
  kind: Ingress
  spec: {defaultBackend: {service: {name: probe, port: {number: 80}}}}
