apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [../../chain]
nameSuffix: -base
labels:
  - pairs: {chain: base} # as in the manifest
    includeSelectors: true
