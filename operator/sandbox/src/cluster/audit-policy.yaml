apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    userGroups: ["system:serviceaccounts:localpool-system"]
    verbs: [create, update, patch, delete, deletecollection]
