apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: squid
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: squid}
  # The alerts and the dashboard need `job="squid"`, and a `chain` label on each indexer.
  jobLabel: app.kubernetes.io/name
  podTargetLabels: [chain]
  podMetricsEndpoints:
    - port: metrics
    - port: http
