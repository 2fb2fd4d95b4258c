# CPU servers that send the heavy parts of their models to a pool of GPUs, and run them locally while none answers.
# It needs the Secret accelerator-credentials, which docs/deploy.md shows how to make.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - accelerators.yaml
patches:
  - path: server.yaml
