apiVersion: apps/v1
kind: Deployment
metadata:
  name: runnel
spec:
  replicas: 1
  strategy: # there may be no room for two
    type: Recreate
    rollingUpdate: null
  template:
    spec:
      topologySpreadConstraints: null
      containers:
        - name: server
          args: [--enable_metrics, --log_format=json]
          resources:
            requests: {cpu: 250m, memory: 128Mi}
            limits: {cpu: null, memory: 512Mi} # a call may use every core
      volumes:
        - name: models
          persistentVolumeClaim: null
          hostPath: {path: /var/lib/runnel/models, type: Directory}
