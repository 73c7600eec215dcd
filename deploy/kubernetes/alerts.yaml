# One replica, replaced and never overlapped: each copy would deliver every alert.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftline-alerts
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: driftline-alerts}
  template:
    metadata:
      labels: {app.kubernetes.io/name: driftline-alerts}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: alerts
          image: driftline
          args: [alerts]
          envFrom:
            - configMapRef: {name: driftline}
            - secretRef: {name: driftline-kafka, optional: true}
            - secretRef: {name: driftline-delivery}
          resources:
            requests: {cpu: 50m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
