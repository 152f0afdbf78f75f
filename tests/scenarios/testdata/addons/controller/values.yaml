exporter:
  config:
    name: "" # A ConfigMap that the controller reads through the API.
startup: 0s
greeting: hello
extra: false
hook: false
ownNamespace: false
