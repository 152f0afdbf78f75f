apiVersion: example.org/v1
kind: Queue
metadata:
  name: batch
