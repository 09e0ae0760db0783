# An example app with quantwire beside it, on a Unix socket and the shared-memory lane.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
images:
  - name: quantwire
    newTag: 0.2.0
  - name: quantwire-example
    newTag: 0.2.0
