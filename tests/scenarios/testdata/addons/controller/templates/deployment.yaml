apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations:
        lab/awaits: {{ .Values.exporter.config.name | quote }}
        lab/startup: {{ .Values.startup }}
    spec:
      containers:
        - {name: controller, image: localhost/controller}
