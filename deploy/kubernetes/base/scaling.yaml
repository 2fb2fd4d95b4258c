apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: runnel
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: runnel}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource # an idle server uses no CPU, so this follows the load
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: runnel
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: runnel}
