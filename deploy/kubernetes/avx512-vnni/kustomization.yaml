# Servers only on nodes with AVX-512 VNNI, where int8 models are fastest. Node Feature Discovery sets the label.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: runnel}
      spec:
        template:
          spec:
            nodeSelector:
              feature.node.kubernetes.io/cpu-cpuid.AVX512VNNI: "true"
            containers:
              - name: server
                resources: # equal, so that a static CPU manager gives the pod cores of its own
                  requests: {cpu: "4", memory: 2Gi}
                  limits: {cpu: "4", memory: 2Gi}
