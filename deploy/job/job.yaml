apiVersion: batch/v1
kind: Job
metadata:
  name: quantwire-convert
spec:
  backoffLimit: 3
  podFailurePolicy:
    rules:
      # A bad argument or input, or an output that exists: another try would end the same way.
      - action: FailJob
        onExitCodes:
          operator: In
          values: [2, 3]
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    metadata:
      labels:
        # The service's network policy lets such pods in.
        quantwire-client: "true"
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # Services called quantwire-* would otherwise set QUANTWIRE_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: convert
          image: quantwire
          command: [quantwire]
          args:
            - quantize
            - /models/model-f16.gguf
            - /models/model-Q4_K_M.gguf
            - --scheme=Q4_K_M
            # The name of every ready pod, also of those that the autoscaler adds during the run.
            - --server=quantwire:50051
            # Waits about three minutes while no replica is ready.
            - --retries=100
          volumeMounts:
            - name: models
              mountPath: /models
          resources:
            # It only moves bytes, in memory that does not grow with the model.
            requests:
              cpu: "1"
              memory: 512Mi
            limits:
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
      volumes:
        - name: models
          persistentVolumeClaim:
            claimName: models
