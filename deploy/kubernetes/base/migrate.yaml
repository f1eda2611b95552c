apiVersion: batch/v1
kind: Job
metadata:
  name: squid-migrate
spec:
  backoffLimit: 4
  # A Job cannot be changed, so it must be gone before the next manifest is applied.
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      labels: {app.kubernetes.io/component: migrate}
    spec:
      restartPolicy: Never
      containers:
        - name: squid
          image: squid
          args: [migrate, --log-format=json]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
      volumes:
        - name: project
          configMap: {name: squid-project}
  podFailurePolicy:
    rules:
      # A wrong manifest stays wrong.
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
