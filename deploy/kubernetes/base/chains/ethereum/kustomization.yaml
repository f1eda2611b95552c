apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [../../chain]
nameSuffix: -ethereum
labels:
  - pairs: {chain: ethereum} # as in the manifest
    includeSelectors: true
