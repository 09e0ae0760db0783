apiVersion: apps/v1
kind: Deployment
metadata:
  name: quantwire-example
  labels:
    app.kubernetes.io/name: quantwire-example
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: quantwire-example
  template:
    metadata:
      labels:
        app.kubernetes.io/name: quantwire-example
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "50052"
    spec:
      automountServiceAccountToken: false
      # Services called quantwire-* would otherwise set QUANTWIRE_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        # Both containers join this group, and the sockets inherit it from the volume. That is all
        # that the two users need in order to share memory.
        fsGroup: 20000
        seccompProfile:
          type: RuntimeDefault
      volumes:
        - name: quantwire-socket
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi
      initContainers:
        - name: quantwire
          image: quantwire
          # This makes it a sidecar: it starts before the app and stops after it.
          restartPolicy: Always
          env:
            - name: QUANTWIRE_LISTEN
              value: unix:/run/quantwire/quantwire.sock
            # Probes dial the pod's address. This port serves only health and metrics.
            - name: QUANTWIRE_HTTP_LISTEN
              value: 0.0.0.0:50052
            - name: QUANTWIRE_MAX_MEMORY
              value: 256MiB
          ports:
            - name: quantwire-http
              containerPort: 50052
          # The app does not start until this passes.
          startupProbe:
            httpGet:
              path: /readyz
              port: quantwire-http
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet:
              path: /livez
              port: quantwire-http
            timeoutSeconds: 3
          resources:
            requests:
              cpu: 250m
              memory: 768Mi
            limits:
              # The server runs as many threads as this allows.
              cpu: "2"
              # Twice QUANTWIRE_MAX_MEMORY, since gRPC has a quota of its own, and 256Mi more.
              memory: 768Mi
          securityContext:
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: quantwire-socket
              mountPath: /run/quantwire
      containers:
        - name: app
          image: quantwire-example
          args: [--server=unix:/run/quantwire/quantwire.sock]
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
            limits:
              # Shared memory is charged to the app, which touches it first.
              memory: 128Mi
          securityContext:
            runAsUser: 10001
            runAsGroup: 10001
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: quantwire-socket
              mountPath: /run/quantwire
              # Connecting to a socket needs no writable mount.
              readOnly: true
