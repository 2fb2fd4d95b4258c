tosca_definitions_version: cloudify_dsl_1_5

description: Serves a TensorFlow model with runnel on a K3s node.

imports:
  - cloudify/types/types.yaml
  - plugin:cloudify-kubernetes-plugin

inputs:
  kubeconfig_secret:
    description: The secret that holds the node's /etc/rancher/k3s/k3s.yaml, with an address that the manager can reach.
    type: string
    default: k3s_kubeconfig
  namespace:
    description: A namespace that exists.
    type: string
    default: default
  image:
    description: An image that the node has or can pull.
    type: string
    default: runnel:latest
  model_name:
    type: string
    default: model
  models_folder:
    description: The folder on the node that holds MODEL_NAME/1, MODEL_NAME/2 and so on.
    type: string
    default: /var/lib/runnel/models

node_templates:
  server:
    type: cloudify.nodes.kubernetes.resources.FileDefinedResource
    properties:
      client_config:
        configuration:
          file_content: {get_secret: {get_input: kubeconfig_secret}}
      options:
        namespace: {get_input: namespace}
      file:
        resource_path: resources.yaml
        template_variables:
          image: {get_input: image}
          model_name: {get_input: model_name}
          models_folder: {get_input: models_folder}

capabilities:
  predict_path:
    description: Where to post requests, on the node's port 8501.
    value: {concat: [/v1/models/, {get_input: model_name}, ":predict"]}
