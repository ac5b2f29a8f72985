apiVersion: apps/v1
kind: Deployment
metadata:
  name: pymcp
spec:
  # One server holds a session at a time, so more servers are shards, not replicas.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: pymcp
  template:
    metadata:
      labels:
        app.kubernetes.io/name: pymcp
    spec:
      serviceAccountName: pymcp
      # A Service named pymcp would otherwise set variables that start with PYMCP_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: pymcp-server:latest
          imagePullPolicy: IfNotPresent
          envFrom:
            - configMapRef:
                name: pymcp
          ports:
            - name: http
              containerPort: 3001
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 10
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 3
            timeoutSeconds: 6
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: state, mountPath: /state }
            - { name: tokens, mountPath: /tokens, readOnly: true }
            # As a folder, since Kubernetes does not update a file that is mounted by subPath.
            - { name: policy, mountPath: /config, readOnly: true }
      volumes:
        - name: state
          persistentVolumeClaim: { claimName: pymcp-state }
        - name: tokens
          secret: { secretName: pymcp-tokens }
        - name: policy
          configMap: { name: pymcp-policy, optional: true }
---
# Caches, and the audit log, whose chain is to outlast the pod.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: pymcp-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 4Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: pymcp
spec:
  selector:
    app.kubernetes.io/name: pymcp
  ports:
    - name: http
      port: 3001
      targetPort: http
