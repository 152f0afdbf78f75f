{{- if .Values.ownNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Release.Namespace }}
  labels: {from: chart}
{{- end }}
