apiVersion: apps/v1
kind: Deployment
metadata:
  name: squid
spec:
  # One writes, and the other stands by.
  replicas: 2
  strategy:
    # The writer is not ready during a backfill, and that must not hold a rollout back.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/component: indexer}
  template:
    metadata:
      labels: {app.kubernetes.io/component: indexer}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "3000"}
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: indexer}
      containers:
        - name: squid
          image: squid
          args: [process, --chain=$(CHAIN), --log-format=json]
          env:
            - name: CHAIN
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['chain']"}
          ports:
            - {name: metrics, containerPort: 3000}
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
      volumes:
        - name: project
          configMap: {name: squid-project}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: squid
spec:
  maxUnavailable: 1
  # Or a backfill would keep its node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/component: indexer}
