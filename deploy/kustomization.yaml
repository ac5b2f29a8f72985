# docs/kubernetes.md explains these. Name your own registry in an overlay, and create the Secret `pymcp-tokens`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: pymcp
resources:
  - namespace.yaml
  - rbac.yaml
  - network.yaml
  - server.yaml
configMapGenerator:
  - name: pymcp
    literals:
      - PYMCP_BACKEND=kubernetes
      - PYMCP_INSTALLATION=main
      - PYMCP_IMAGE=pymcp-python:latest
      - PYMCP_RUNTIME=gvisor
      - PYMCP_MAX_SESSIONS=100
      - PYMCP_TOKENS_FILE=/tokens/tokens
      - PYMCP_AUDIT_STDERR=true
      - MCP_ALLOW_SYSTEM_ACCESS=false
