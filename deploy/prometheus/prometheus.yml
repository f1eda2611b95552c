global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  # The alerts and the dashboard need `job="squid"`, and a `chain` label on each indexer.
  - job_name: squid
    static_configs:
      - {targets: ["ethereum:3000"], labels: {chain: ethereum}}
      - {targets: ["base:3000"], labels: {chain: base}}
      - {targets: ["api:4350"]}
