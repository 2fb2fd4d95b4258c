apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: models
spec:
  accessModes: [ReadWriteMany] # servers on many nodes read it while you add versions
  resources:
    requests:
      storage: 10Gi
