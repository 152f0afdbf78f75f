apiVersion: v1
kind: ConfigMap
metadata:
  name: metrics
data:
  counters: temperature
