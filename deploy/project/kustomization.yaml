apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# The name gets a hash of the files, so that a change rolls the pods.
configMapGenerator:
  - name: squid-project
    files: # list schema.graphql, ABIs, mappings, handlers and their imports too: all land side by side
      - squid.yaml
