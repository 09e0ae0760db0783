# Converts one model on the replicas of ../service, which must be in the same namespace.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - job.yaml
images:
  - name: quantwire
    newTag: 0.2.0
