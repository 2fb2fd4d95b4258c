# One server on one small node, with its models in a folder there and its ports on the node's address.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - path: server.yaml
  - patch: |
      apiVersion: v1
      kind: Service
      metadata: {name: runnel}
      spec: {type: LoadBalancer} # which K3s's ServiceLB provides
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: models}
  - patch: |
      $patch: delete
      apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      metadata: {name: runnel}
  - patch: |
      $patch: delete
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: runnel}
