# Needs a Secret called `squid`, with DEST, TO_BLOCK and the bucket's AWS_ variables.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - job.yaml

configMapGenerator:
  - name: squid-backfill
    files: [squid.yaml]

components:
  - ../pod
