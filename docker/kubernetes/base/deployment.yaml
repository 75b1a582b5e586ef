apiVersion: apps/v1
kind: Deployment
metadata:
  name: fcos
spec:
  # No `replicas`: the autoscaler owns it, and each apply would reset it.
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # A Service named fcos would otherwise set FCOS_PORT to tcp://..., and start-up would fail.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 80 # the drain, then a request's deadline
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: fcos
      containers:
        - name: detector
          image: fcos:cpu
          ports:
            - name: http
              containerPort: 8000
          env:
            # Requests keep arriving until every node has heard that the pod is going.
            - name: FCOS_DRAIN_SECONDS
              value: "10"
          envFrom:
            - secretRef:
                name: fcos
                optional: true
          resources:
            requests:
              cpu: "2"
              memory: 1Gi
            limits:
              cpu: "2" # the service starts one compute thread for each CPU of its quota
              memory: 4Gi
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
