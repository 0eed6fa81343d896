# One node:                             docker compose up
# Three NATS nodes, and split roles:    docker compose --profile cluster up
# Both need the secrets in a file named .env: see docs/operations.md.

name: letopis

x-nats-variables: &nats-variables
  LISTEN: '"0.0.0.0:4222"'
  MONITOR: '"127.0.0.1:8222"'
  STORE_DIR: '"/data"'
  LETOPIS_PASSWORD: '"${LETOPIS_PASSWORD:?}"'
  PLATFORM_PASSWORD: '"${PLATFORM_PASSWORD:?}"'
  AUDITOR_PASSWORD: '"${AUDITOR_PASSWORD:?}"'
  WORKER_PASSWORD: '"${WORKER_PASSWORD:?}"'

x-nats: &nats
  image: nats:2.15.1-alpine
  restart: unless-stopped
  # The volume is root's at first, and the server is not.
  entrypoint: [sh, -c, 'chown nobody /data && exec su nobody -s /bin/sh -c "exec nats-server --config $$0"']
  healthcheck:
    test: [CMD, wget, -qO-, "http://127.0.0.1:8222/healthz?js-server-only=true"]
    interval: 5s

x-node-variables: &node-variables
  <<: *nats-variables
  CLUSTER_LISTEN: '"0.0.0.0:6222"'
  ROUTE_PASSWORD: '"${ROUTE_PASSWORD:?}"'
  ROUTES: >-
    ["nats://route:${ROUTE_PASSWORD}@nats-1:6222", "nats://route:${ROUTE_PASSWORD}@nats-2:6222",
    "nats://route:${ROUTE_PASSWORD}@nats-3:6222"]

x-node: &node
  <<: *nats
  profiles: [cluster]
  command: [/config/cluster.conf]

x-variables: &variables
  SERVER_SECRET: ${SERVER_SECRET:?}
  MASTER_KEY: ${MASTER_KEY:?}
  CONFIG_PATH: ${LETOPIS_CONFIG:+/etc/letopis.yaml}
  OPENAI_API_KEY: ${OPENAI_API_KEY:-}
  OPENAI_BASE_URL: ${OPENAI_BASE_URL:-}
  OPENAI_MODEL: ${OPENAI_MODEL:-}
  OPENAI_ASR_MODEL: ${OPENAI_ASR_MODEL:-}

x-letopis: &letopis
  build: {context: ., target: letopis}
  restart: unless-stopped
  stop_grace_period: 30s
  volumes: ["${LETOPIS_CONFIG:-./config/mock.yaml}:/etc/letopis.yaml:ro", home:/home/letopis]

x-role-variables: &role-variables
  <<: *variables
  NATS_URL: >-
    nats://letopis:${LETOPIS_PASSWORD}@nats-1:4222, nats://letopis:${LETOPIS_PASSWORD}@nats-2:4222,
    nats://letopis:${LETOPIS_PASSWORD}@nats-3:4222
  DATABASE_URL: postgresql://letopis:${POSTGRES_PASSWORD}@pgbouncer:6432/letopis

x-role: &role
  <<: *letopis
  profiles: [cluster]
  deploy: {replicas: 2}
  depends_on:
    nats-1: &healthy {condition: service_healthy}
    nats-2: *healthy
    nats-3: *healthy
    pgbouncer: *healthy

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_USER: letopis, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}"}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, letopis]
      interval: 5s

  # The profile with no name is the one in force when none is given.
  nats:
    <<: *nats
    profiles: [""]
    command: [/config/server.conf]
    environment: {<<: *nats-variables, NODE: '"nats"'}
    volumes: [./config/nats:/config:ro, nats:/data]
    ports: [127.0.0.1:4222:4222]
  letopis:
    <<: *letopis
    profiles: [""]
    environment:
      <<: *variables
      NATS_URL: nats://letopis:${LETOPIS_PASSWORD}@nats:4222
      DATABASE_URL: postgresql://letopis:${POSTGRES_PASSWORD}@postgres:5432/letopis
    depends_on: {nats: *healthy, postgres: *healthy}
    ports: [127.0.0.1:4010:4010]

  nats-1:
    <<: *node
    environment: {<<: *node-variables, NODE: '"nats-1"'}
    volumes: [./config/nats:/config:ro, nats-1:/data]
    ports: [127.0.0.1:4222:4222]
  nats-2:
    <<: *node
    environment: {<<: *node-variables, NODE: '"nats-2"'}
    volumes: [./config/nats:/config:ro, nats-2:/data]
    ports: [127.0.0.1:4223:4222]
  nats-3:
    <<: *node
    environment: {<<: *node-variables, NODE: '"nats-3"'}
    volumes: [./config/nats:/config:ro, nats-3:/data]
    ports: [127.0.0.1:4224:4222]
  pgbouncer:
    profiles: [cluster]
    build: {context: ., target: pgbouncer}
    restart: unless-stopped
    environment: {POSTGRES_PASSWORD: "${POSTGRES_PASSWORD}"}
    depends_on: {postgres: *healthy}
  api:
    <<: *role
    environment: {<<: *role-variables, MODE: api}
    ports: [127.0.0.1:4010-4019:4010]
  event-router:
    <<: *role
    environment: {<<: *role-variables, MODE: event-router}
  llm-router:
    <<: *role
    environment: {<<: *role-variables, MODE: llm-router}
  stt-worker:
    <<: *role
    environment: {<<: *role-variables, MODE: stt-worker}
  memory-worker:
    <<: *role
    environment: {<<: *role-variables, MODE: memory-worker}
  projector:
    <<: *role
    environment: {<<: *role-variables, MODE: projector}

volumes:
  home:
  postgres:
  nats:
  nats-1:
  nats-2:
  nats-3:
