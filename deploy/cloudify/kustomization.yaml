# Cloudify's plugin takes a Jinja template, so this leaves gaps in the K3s overlay. After a change to either:
#
#   kubectl kustomize deploy/cloudify > deploy/cloudify/resources.yaml
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../kubernetes/k3s-edge
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: runnel}
      spec:
        template:
          spec:
            containers:
              - name: server
                image: "{{ image }}"
                env:
                  - {name: MODEL_NAME, value: "{{ model_name }}"}
            volumes:
              - name: models
                hostPath: {path: "{{ models_folder }}"}
