failurePolicy: Fail
operation: CREATE
caBundle: ""
gate: ""
