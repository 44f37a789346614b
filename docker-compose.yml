# Needs POSTGRES_PASSWORD and ONCEWARD_ROLE_PASSWORD in .env. See docs/operations.md.
name: onceward

x-environment: &environment
  DATABASE_URL: postgresql://onceward:${ONCEWARD_ROLE_PASSWORD:?set it in .env}@postgres:5432/postgres
  CELERY_BROKER_URL: redis://redis:6379/0
  ONCEWARD_LOG_FORMAT: json
  # Every service has the same secrets and network.
  ONCEWARD_SEND_FROM_WEB: "1"

x-onceward: &onceward
  build: .
  init: true
  restart: unless-stopped
  environment: *environment
  # Providers' secrets and further settings. Not .env, which holds the owner's password.
  env_file: [{ path: onceward.env, required: false }]
  volumes: ["keys:/var/lib/onceward"]
  depends_on:
    prepare: { condition: service_completed_successfully }
    redis: { condition: service_healthy }
  healthcheck:
    test: [CMD, onceward, ready]
    interval: 30s
    timeout: 20s
    start_period: 60s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    # Docker's 64 MB is too little for parallel queries and index builds.
    shm_size: 256mb
    # Failed statements would carry payloads into the log.
    command: >-
      postgres -c max_connections=200 -c jit=off
      -c log_min_error_statement=panic -c log_error_verbosity=terse
    environment:
      POSTGRES_USER: owner
      POSTGRES_DB: postgres
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["ledger:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=owner, --dbname=postgres]
      interval: 5s
      retries: 24

  redis:
    image: redis:7
    restart: unless-stopped
    # It holds only requests for sweeps and jobs, so it keeps nothing.
    command: [redis-server, --save, ""]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  prepare:
    <<: *onceward
    command: [prepare, --role, onceward]
    restart: "no"
    environment:
      <<: *environment
      DATABASE_URL: postgresql://owner:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/postgres
      ONCEWARD_ROLE_PASSWORD: ${ONCEWARD_ROLE_PASSWORD:?set it in .env}
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck: { disable: true }

  web:
    <<: *onceward
    command: [web, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    # As for the worker.
    stop_grace_period: 3m
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/healthz")
      interval: 10s
      start_period: 30s

  smtp:
    <<: *onceward
    # A certificate of your own, named in onceward.env, is used instead. See docs/smtp.md.
    command: [smtp, --host, 0.0.0.0, --port, "2525", --self-signed, smtp]
    ports: ["127.0.0.1:2525:2525"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import smtplib; smtplib.SMTP("127.0.0.1", 2525, "localhost", 5).quit()
      interval: 10s
      start_period: 30s

  worker:
    <<: *onceward
    command: [worker]
    # Keep it above your longest channel timeout, so that stopping makes no unknowns.
    stop_grace_period: 3m

  schedule:
    <<: *onceward
    command: [schedule]

volumes:
  ledger:
  keys:
