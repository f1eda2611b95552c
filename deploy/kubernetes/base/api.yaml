apiVersion: apps/v1
kind: Deployment
metadata:
  name: squid-api
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/component: api}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "4350"}
    spec:
      containers:
        - name: squid
          image: squid
          args: [serve, --log-format=json]
          ports:
            - {name: http, containerPort: 4350}
          # Not /health, which asks the database: its outage is no reason to restart.
          livenessProbe:
            httpGet: {path: /metrics, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
      volumes:
        - name: project
          configMap: {name: squid-project}
---
apiVersion: v1
kind: Service
metadata:
  name: squid-api
spec:
  selector: {app.kubernetes.io/component: api}
  ports:
    - {name: http, port: 4350, targetPort: http}
