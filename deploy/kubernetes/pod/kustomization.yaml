# What every squid pod has in common.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

images:
  - name: squid
    newName: registry.example.org/squid # where you pushed the image
    newTag: 0.1.0

labels:
  - pairs: {app.kubernetes.io/name: squid}
    includeSelectors: true

patches:
  - target: {kind: Deployment|Job}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: any}
      spec:
        template:
          spec:
            automountServiceAccountToken: false
            # A Service called `api` would set API_PORT, and one called `db` DB_PORT.
            enableServiceLinks: false
            securityContext:
              runAsNonRoot: true
              seccompProfile: {type: RuntimeDefault}
            containers:
              - name: squid
                envFrom:
                  - secretRef: {name: squid}
                securityContext:
                  allowPrivilegeEscalation: false
                  readOnlyRootFilesystem: true
                  capabilities: {drop: [ALL]}
                volumeMounts:
                  - {name: project, mountPath: /project, readOnly: true}
                  # A chunk is written here before it goes to a bucket.
                  - {name: tmp, mountPath: /tmp}
            volumes:
              - {name: tmp, emptyDir: {}}
