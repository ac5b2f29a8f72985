# User code has no network device in any case. This is the second wall.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
# The server takes calls, and reaches the API, the package index and the allowed hosts.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: server
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: pymcp
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: http
  egress:
    - {}
