apiVersion: v1
kind: ServiceAccount
metadata:
  name: pymcp
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pymcp
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, list, watch, delete]
  # The channel. A WebSocket begins as a GET, and newer clusters check `create` too.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, list, watch, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, get, list, watch, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: pymcp
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: pymcp
subjects:
  - kind: ServiceAccount
    name: pymcp
