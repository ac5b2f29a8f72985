apiVersion: v1
kind: Namespace
metadata:
  name: pymcp
  labels:
    # The server can create pods. This keeps it from creating one that is privileged or mounts the node.
    pod-security.kubernetes.io/enforce: baseline
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: pymcp
spec:
  hard:
    pods: "110"
    limits.memory: 220Gi
    persistentvolumeclaims: "1000"
    requests.storage: 13Ti
