apiVersion: apps/v1
kind: Deployment
metadata:
  name: runnel
spec:
  template:
    spec:
      containers:
        - name: server
          env:
            - name: RUNNEL_DEVICE
              value: remote://accelerators:8600?optional=1&ca=/credentials/tls.crt&token_file=/credentials/token
          volumeMounts:
            - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
        - name: credentials
          secret:
            secretName: accelerator-credentials
            items: # not the private key
              - {key: tls.crt, path: tls.crt}
              - {key: token, path: token}
