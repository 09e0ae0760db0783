# The shared service with TLS and a bearer token, from the Secrets quantwire-tls and quantwire-token.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../service
patches:
  - path: secrets-patch.yaml
