apiVersion: 1
providers:
  - {name: squid, type: file, options: {path: /etc/grafana/dashboards}}
