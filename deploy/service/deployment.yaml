apiVersion: apps/v1
kind: Deployment
metadata:
  name: quantwire
spec:
  # gRPC looks a name up at most every 30 seconds, so clients need that long to find a new pod
  # before an old one goes.
  minReadySeconds: 45
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: quantwire
  template:
    metadata:
      labels:
        app.kubernetes.io/name: quantwire
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "50052"
    spec:
      automountServiceAccountToken: false
      # Services called quantwire-* would otherwise set QUANTWIRE_* variables.
      enableServiceLinks: false
      # More than the shutdown delay and grace together.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: quantwire
      containers:
        - name: quantwire
          image: quantwire
          env:
            - name: QUANTWIRE_LISTEN
              value: 0.0.0.0:50051
            - name: QUANTWIRE_HTTP_LISTEN
              value: 0.0.0.0:50052
            - name: QUANTWIRE_MAX_MEMORY
              value: 1GiB
            # Clients look the name up again only when a connection ends, and so find added pods.
            - name: QUANTWIRE_MAX_CONNECTION_AGE
              value: "120"
            # Keeps serving while the pod's address leaves the DNS.
            - name: QUANTWIRE_SHUTDOWN_DELAY
              value: "5"
            - name: QUANTWIRE_SHUTDOWN_GRACE
              value: "25"
          ports:
            - name: grpc
              containerPort: 50051
            - name: http
              containerPort: 50052
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /livez
              port: http
            timeoutSeconds: 3
          resources:
            requests:
              cpu: "1"
              memory: 2304Mi
            limits:
              # The server runs as many threads as this allows.
              cpu: "2"
              # Twice QUANTWIRE_MAX_MEMORY, since gRPC has a quota of its own, and 256Mi more.
              memory: 2304Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
