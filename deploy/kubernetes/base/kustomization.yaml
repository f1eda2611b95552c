# Needs a Secret called `squid`, with DATABASE_URL and the manifest's other variables.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../../project
  - migrate.yaml
  - api.yaml
  - chains/ethereum # a folder for each chain of the manifest
  - chains/base

components:
  - ../pod
