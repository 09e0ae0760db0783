apiVersion: apps/v1
kind: Deployment
metadata:
  name: quantwire
spec:
  template:
    spec:
      volumes:
        - name: tls
          secret:
            secretName: quantwire-tls
        - name: token
          secret:
            secretName: quantwire-token
      containers:
        - name: quantwire
          env:
            - name: QUANTWIRE_TLS_CERT
              value: /etc/quantwire/tls/tls.crt
            - name: QUANTWIRE_TLS_KEY
              value: /etc/quantwire/tls/tls.key
            - name: QUANTWIRE_TOKEN_FILE
              value: /etc/quantwire/token/token
          # Whole folders: a subPath mount would never see a renewed certificate.
          volumeMounts:
            - name: tls
              mountPath: /etc/quantwire/tls
              readOnly: true
            - name: token
              mountPath: /etc/quantwire/token
              readOnly: true
