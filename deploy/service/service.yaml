apiVersion: v1
kind: Service
metadata:
  name: quantwire
spec:
  # Headless, so that clients see every pod. Behind one cluster address, a connection and all of
  # its calls would stay with one pod.
  clusterIP: None
  selector:
    app.kubernetes.io/name: quantwire
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
      appProtocol: grpc
    - name: http
      port: 50052
      targetPort: http
