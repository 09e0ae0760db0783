apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: quantwire
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: quantwire
  # The server opens no connections, so there is no egress rule.
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: 50051
      from:
        # Labelled pods in this namespace, and in labelled namespaces.
        - podSelector:
            matchLabels:
              quantwire-client: "true"
        - namespaceSelector:
            matchLabels:
              quantwire-client: "true"
          podSelector:
            matchLabels:
              quantwire-client: "true"
    - ports:
        - port: 50052
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
