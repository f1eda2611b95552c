# Put POSTGRES_PASSWORD, ETHEREUM_RPC_URL and BASE_RPC_URL in deploy/.env, then: docker compose up --build
# With `--profile monitoring`, Prometheus and Grafana start too.
name: squid

x-squid: &squid
  image: squid
  pull_policy: never
  init: true # reaps what a custom source leaves behind
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  volumes: ["./project:/project:ro"]
  env_file: [{path: .env, required: false}]
  environment:
    DATABASE_URL: postgres://squid@postgres/squid
    # Apart from the URL, so that it may hold any character.
    PGPASSWORD: ${POSTGRES_PASSWORD:?put it in deploy/.env}
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: squid
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in deploy/.env}
    shm_size: 1g
    volumes: ["postgres:/var/lib/postgresql"]
    restart: unless-stopped
    healthcheck:
      # Over TCP, because the image's first start runs a temporary server on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=squid]
      interval: 2s
      retries: 30

  migrate:
    <<: *squid
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  ethereum:
    <<: *squid
    command: [process, --chain=ethereum]

  base:
    <<: *squid
    command: [process, --chain=base]

  api:
    <<: *squid
    command: [serve]
    ports: ["127.0.0.1:4350:4350"]

  prometheus:
    image: prom/prometheus:v3.16.0
    profiles: [monitoring]
    volumes: ["./prometheus:/etc/prometheus:ro"]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:13.3.2
    profiles: [monitoring]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/squid.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/squid.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/squid.json:ro
    ports: ["127.0.0.1:3001:3000"]
    restart: unless-stopped

volumes:
  postgres:
