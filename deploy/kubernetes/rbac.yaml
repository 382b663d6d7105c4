# Lets the Spark driver create and delete its executor pods and their resources.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: havana
---
# For the executors and the trainer. It has no rights in the cluster, and can be bound to a role on S3.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: havana-worker
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: havana
rules:
  - apiGroups: [""]
    resources: [pods, configmaps]
    verbs: [get, list, watch, create, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [services, persistentvolumeclaims]
    verbs: [list, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: havana
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: havana}
subjects:
  - {kind: ServiceAccount, name: havana}
