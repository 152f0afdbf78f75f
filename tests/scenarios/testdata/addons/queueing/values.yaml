failurePolicy: Fail
operation: CREATE
caBundle: ""
gate: ""
match: "true"
