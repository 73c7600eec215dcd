# A StatefulSet only for its stable pod names, which serve as instance ids. Workers need no disk.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: driftline
spec:
  serviceName: driftline
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: driftline}
  template:
    metadata:
      labels: {app.kubernetes.io/name: driftline}
    spec:
      # A stopping worker saves every key. If this cuts it short, its successor replays the rest.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driftline
          image: driftline
          args: [run, --http, "0.0.0.0:8080"]
          env:
            - name: DRIFTLINE_INSTANCE_ID
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          envFrom:
            - configMapRef: {name: driftline}
            - secretRef: {name: driftline-kafka, optional: true}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: driftline
  labels: {app.kubernetes.io/name: driftline}
spec:
  clusterIP: None
  # Prometheus should also find the workers that are restoring.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: driftline}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: driftline
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: driftline}
