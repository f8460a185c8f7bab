# One desk with Temporal on Postgres. docs/deployment.md explains it, and deploy/env.example lists what .env can set.

x-service: &service
  restart: unless-stopped
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "3" }

x-environment: &environment
  DATABASE_URL: postgresql://steadyhand:${POSTGRES_PASSWORD:-steadyhand}@postgres/steadyhand
  TEMPORAL_ADDRESS: temporal:7233
  STEADYHAND_LOG_FORMAT: ${STEADYHAND_LOG_FORMAT:-json}
  STEADYHAND_ALERT_URLS: ${STEADYHAND_ALERT_URLS:-}
  STEADYHAND_HEARTBEAT_URL: ${STEADYHAND_HEARTBEAT_URL:-}

x-steadyhand: &steadyhand
  <<: *service
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: *environment
  volumes:
    - home:/var/lib/steadyhand # the signing key, which the workers share, and the backups
    - ${DESK_FOLDER:-./deploy/desk}:/desk:ro
  depends_on:
    postgres: { condition: service_healthy }
    temporal-namespace: { condition: service_completed_successfully }
  stop_grace_period: 75s
  healthcheck: &healthcheck
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/healthz', timeout=5)"]
    interval: 15s
    timeout: 10s
    start_period: 60s

x-temporal-job: &temporal-job
  image: temporalio/admin-tools:1.31.0
  restart: on-failure:5
  entrypoint: [/bin/sh]
  volumes: ["./deploy/temporal:/deploy:ro"]

services:
  postgres:
    <<: *service
    image: pgvector/pgvector:0.8.1-pg18
    command: postgres -c max_connections=200
    environment:
      POSTGRES_USER: steadyhand
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-steadyhand}
      POSTGRES_DB: steadyhand
    volumes: ["postgres:/var/lib/postgresql"]
    shm_size: 256m
    stop_grace_period: 60s
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=steadyhand]
      interval: 5s
      start_period: 60s

  temporal-schema:
    <<: *temporal-job
    command: [/deploy/schema.sh]
    environment:
      SQL_PASSWORD: ${POSTGRES_PASSWORD:-steadyhand}
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    <<: *service
    image: temporalio/server:1.31.0
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: steadyhand
      POSTGRES_PWD: ${POSTGRES_PASSWORD:-steadyhand}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /deploy/dynamic.yaml
      LOG_LEVEL: warn
    volumes: ["./deploy/temporal:/deploy:ro"]
    ports: ["127.0.0.1:7233:7233"]
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 5s
      start_period: 60s

  temporal-namespace:
    <<: *temporal-job
    command: [/deploy/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    depends_on:
      temporal: { condition: service_healthy }

  temporal-ui:
    <<: *service
    image: temporalio/ui:2.49.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    depends_on:
      temporal: { condition: service_healthy }
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "8080"]
      interval: 15s

  worker-desk:
    <<: *steadyhand
    command: worker --queue desk --metrics-host 0.0.0.0 --metrics-port 9464
    ports: ["127.0.0.1:9464:9464"]

  # It also opens the desk, starts its workflow and applies an edited config. Only it has the exchange's key.
  worker-account:
    <<: *steadyhand
    command: run --queue account --no-dashboard --metrics-host 0.0.0.0 --metrics-port 9464 ${RUN_OPTIONS:-}
    environment:
      <<: *environment
      STEADYHAND_EXCHANGE_KEY: ${STEADYHAND_EXCHANGE_KEY:-}
      STEADYHAND_EXCHANGE_SECRET: ${STEADYHAND_EXCHANGE_SECRET:-}
      STEADYHAND_EXCHANGE_PASSPHRASE: ${STEADYHAND_EXCHANGE_PASSPHRASE:-}
      STEADYHAND_EXCHANGE_WALLET: ${STEADYHAND_EXCHANGE_WALLET:-}
      STEADYHAND_TELEGRAM_TOKEN: ${STEADYHAND_TELEGRAM_TOKEN:-}
    ports: ["127.0.0.1:9465:9464"]
    # So that it is stopped first, while the desk's worker can still see its orders through.
    depends_on:
      worker-desk: { condition: service_healthy }

  worker-llm:
    <<: *steadyhand
    command: worker --queue llm --metrics-host 0.0.0.0 --metrics-port 9464
    environment:
      <<: *environment
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}
      OPENAI_API_KEY: ${OPENAI_API_KEY:-}
    ports: ["127.0.0.1:9466:9464"]

  # `docker compose --profile research up --detach` starts it. It gets no key, not even the signing key.
  worker-research:
    <<: *steadyhand
    profiles: [research]
    command: worker --queue research --metrics-host 0.0.0.0 --metrics-port 9464
    environment:
      DATABASE_URL: postgresql://steadyhand:${POSTGRES_PASSWORD:-steadyhand}@postgres/steadyhand
      TEMPORAL_ADDRESS: temporal:7233
      STEADYHAND_LOG_FORMAT: ${STEADYHAND_LOG_FORMAT:-json}
    volumes:
      - research:/var/lib/steadyhand
      - ${DESK_FOLDER:-./deploy/desk}:/desk:ro # for the config's task_queue
    cpu_shares: 64 # of the other services' 1024
    oom_score_adj: 500

  dashboard:
    <<: *steadyhand
    command: dashboard --host 0.0.0.0 --port 8780
    environment:
      <<: *environment
      STEADYHAND_DASHBOARD_TOKEN: ${STEADYHAND_DASHBOARD_TOKEN:-}
      STEADYHAND_TEMPORAL_UI_URL: http://127.0.0.1:8233
    ports: ["127.0.0.1:8780:8780"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8780/healthz', timeout=5)"]

volumes:
  home:
  postgres:
  research:
