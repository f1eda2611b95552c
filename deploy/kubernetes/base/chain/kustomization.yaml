# One chain's indexer. Each folder of ../chains gives it a name and a `chain` label.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - indexer.yaml
