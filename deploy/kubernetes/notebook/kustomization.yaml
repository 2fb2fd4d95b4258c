# The servers, and beside them the notebook, which reads the same claim. It needs the Secret notebook-password.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - notebook.yaml
