# quantwire as a shared service, at quantwire.NAMESPACE.svc:50051.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml
  - network-policy.yaml
labels:
  - pairs:
      app.kubernetes.io/name: quantwire
images:
  - name: quantwire
    newTag: 0.2.0
