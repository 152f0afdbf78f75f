apiVersion: apps/v1
kind: Deployment
metadata:
  name: webhook
spec:
  selector:
    matchLabels: {app: webhook}
  template:
    metadata:
      labels: {app: webhook}
      annotations: {lab/awaits: {{ .Values.gate | quote }}}
    spec:
      containers:
        - {name: webhook, image: localhost/webhook}
---
apiVersion: v1
kind: Service
metadata:
  name: webhook
spec:
  selector: {app: webhook}
  ports:
    - {port: 443, targetPort: 9443}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ .Release.Namespace }}
webhooks:
  - name: {{ .Release.Namespace }}.example.org
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .Values.failurePolicy }}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }}}
    matchConditions:
      - {name: match, expression: {{ .Values.match | quote }}}
    rules:
      - {apiGroups: [example.org], apiVersions: [v1], resources: [queues], operations: [{{ .Values.operation }}]}
    clientConfig:
      service: {namespace: {{ .Release.Namespace }}, name: webhook}
      caBundle: {{ .Values.caBundle | quote }}
