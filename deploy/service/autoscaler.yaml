apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: quantwire
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: quantwire
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
  behavior:
    scaleDown:
      # One at a time, so that clients always know of a pod that is still there.
      policies:
        - type: Pods
          value: 1
          periodSeconds: 60
