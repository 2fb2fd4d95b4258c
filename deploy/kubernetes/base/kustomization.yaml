# A model server that scales with its load. Versions go in /MODEL_NAME/1, /MODEL_NAME/2... on the claim.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - models.yaml
  - server.yaml
  - scaling.yaml
