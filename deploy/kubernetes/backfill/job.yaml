apiVersion: batch/v1
kind: Job
metadata:
  name: squid-backfill
spec:
  completionMode: Indexed
  # The N of --shard below. Many more shards than pods, because blocks differ in size.
  completions: 64
  parallelism: 8
  # A shard that fails goes on from its last chunk, and holds no other back.
  backoffLimitPerIndex: 6
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
      # A wrong manifest stays wrong.
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
  template:
    metadata:
      labels: {app.kubernetes.io/component: backfill}
    spec:
      restartPolicy: Never
      containers:
        - name: squid
          image: squid
          args: [process, --shard=$(JOB_COMPLETION_INDEX)/64, --log-format=json]
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
      volumes:
        - name: project
          configMap: {name: squid-backfill}
