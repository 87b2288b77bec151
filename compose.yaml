# `docker compose up` needs no preparation. Settings are in .env.example; the manual is docs/start/deployment.md.

x-home: &home ${CLAWBUS_HOME:-./home}:/clawbus
x-desktop: &desktop ${CLAWBUS_DESKTOP:-./desktop}:/home/clawbus/Desktop
x-cache: &cache cache:/home/clawbus/.cache
# Compose has no optional mount, so while one of these is unset, /dev/null is mounted out of the way.
x-code: &code ${CLAWBUS_CODE:-/dev/null}:/home/clawbus/.no-code${CLAWBUS_CODE:+/../code}
x-documents: &documents ${CLAWBUS_DOCUMENTS:-/dev/null}:/home/clawbus/.no-documents${CLAWBUS_DOCUMENTS:+/../Documents}
# Volumes, because a folder that Docker Desktop shares from the host cannot hold a socket.
x-workbench-run: &workbench-run workbench-run:/clawbus/run/workbench
x-proxy-run: &proxy-run proxy-run:/clawbus/run/proxy
x-workbench-tmp: &workbench-tmp workbench-tmp:/workbench-tmp

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: { max-size: 10m, max-file: "3" }

x-clawbus: &clawbus
  <<: *confined
  # The init step builds it. No registry has this name.
  image: clawbus:local
  pull_policy: never
  env_file:
    - { path: .env, required: false }
  environment:
    CLAWBUS_HOME: /clawbus
    CLAWBUS_BUS_URL: nats://nats:4222
    CLAWBUS_LISTEN: 0.0.0.0:18789
    CLAWBUS_PUBLISHED: ${CLAWBUS_BIND:-127.0.0.1}:${CLAWBUS_PORT:-18789}
    CLAWBUS_WORKBENCH: container
    CLAWBUS_WORKBENCH_TMP: /workbench-tmp
    TZ: ${TZ:-UTC}

x-service: &service
  <<: *clawbus
  user: clawbus
  restart: unless-stopped
  volumes: [*home, *cache]
  extra_hosts: ["host.docker.internal:host-gateway"]
  depends_on:
    init: { condition: service_completed_successfully }
    nats: { condition: service_healthy }

x-health: &health
  interval: 20s
  timeout: 15s
  retries: 3
  start_period: 60s

services:
  init:
    <<: *clawbus
    build:
      context: .
      args:
        REGISTRY_PREFIX: ${CLAWBUS_REGISTRY:+${CLAWBUS_REGISTRY}/}
        PACKAGE_INDEX: ${CLAWBUS_PACKAGE_INDEX:-https://pypi.org/simple}
        DEBIAN_MIRROR: ${CLAWBUS_DEBIAN_MIRROR:-}
        PACKAGES: ${CLAWBUS_PACKAGES:-}
        USER_ID: ${CLAWBUS_UID:-}
        EXTRAS: ${CLAWBUS_EXTRAS:-}
        # Shells do not export UID, but sudo and systemd each export something that holds it.
        LOGIN: ${SUDO_UID:-${XDG_RUNTIME_DIR:-}}
    # Root only to hand over the folders that Docker has just made; the command itself runs as clawbus.
    user: root
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, SETGID, SETUID]
    entrypoint: [container-init]
    command: [clawbus, service, init, --desktop]
    restart: "no"
    volumes:
      - *home
      - *cache
      - *desktop
      - log:/data
      - workbench-run:/volumes/workbench-run
      - proxy-run:/volumes/proxy-run
      - workbench-tmp:/volumes/workbench-tmp
      - ./compose.yaml:/checkout/compose.yaml:ro

  nats:
    <<: *confined
    image: ${CLAWBUS_REGISTRY:+${CLAWBUS_REGISTRY}/}nats:2.15.1-alpine
    # The init step writes this file, with a token and `sync_interval: always`.
    command: [nats-server, --config, /data/nats.conf]
    user: "65534:65534"
    restart: unless-stopped
    volumes: ["log:/data"]
    depends_on:
      init: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      # Docker gives every container its proxy, and BusyBox's wget does not read no_proxy.
      test: [CMD, wget, -q, -Y, "off", -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 3s

  router:
    <<: *service
    command: [clawbus, service, run, router]
    healthcheck:
      <<: *health
      test: [CMD, clawbus, service, health, router]

  agent-runner:
    <<: *service
    command: [clawbus, service, run, agent-runner]
    volumes: &agents-folders
      [*home, *cache, *desktop, *code, *documents, *workbench-run, *proxy-run, *workbench-tmp]
    healthcheck:
      <<: *health
      test: [CMD, clawbus, service, health, agent-runner]

  # Runs the agents' confined commands. It gets no network and none of the keys in .env.
  workbench:
    <<: *confined
    image: clawbus:local
    pull_policy: never
    user: clawbus
    restart: unless-stopped
    command: [/opt/clawbus/bin/python, -m, clawbus_runner.sandbox.workbench.container, serve]
    environment: { CLAWBUS_HOME: /clawbus }
    network_mode: none
    hostname: localhost
    mem_limit: &memory ${CLAWBUS_WORKBENCH_MEMORY:-4g}
    memswap_limit: *memory
    pids_limit: ${CLAWBUS_WORKBENCH_PROCESSES:-4096}
    shm_size: 1g
    # So a folder that compose.override.yaml mounts in the runner is here too.
    volumes_from: [agent-runner]
    volumes: ["workbench-tmp:/tmp"]
    depends_on:
      init: { condition: service_completed_successfully }
    healthcheck:
      <<: *health
      test: [CMD, /opt/clawbus/bin/python, -m, clawbus_runner.sandbox.workbench.container, health]

  memory:
    <<: *service
    command: [clawbus, service, run, memory]
    healthcheck:
      <<: *health
      test: [CMD, clawbus, service, health, memory]

  channel-telegram:
    <<: *service
    command: [clawbus, service, run, channel-telegram]
    healthcheck:
      <<: *health
      test: [CMD, clawbus, service, health, channel-telegram]

  terminal-bridge:
    <<: *service
    command: [clawbus, service, run, terminal-bridge]
    volumes: *agents-folders
    ports: ["${CLAWBUS_BIND:-127.0.0.1}:${CLAWBUS_PORT:-18789}:18789"]
    healthcheck:
      <<: *health
      test: [CMD, clawbus, service, health, terminal-bridge]

  # Only with `--profile traces`; docs/how-to/operations.md has the one setting that sends spans here.
  traces:
    <<: *confined
    profiles: [traces]
    image: ${CLAWBUS_TRACES_IMAGE:-jaegertracing/jaeger:2.15.0}
    restart: unless-stopped
    # It keeps its traces in memory.
    mem_limit: 1g
    # It has no sign-in, so CLAWBUS_BIND does not apply.
    ports: ["127.0.0.1:${CLAWBUS_TRACES_PORT:-16686}:16686"]

volumes:
  # The event log. `docker compose down --volumes` erases every conversation.
  log:
  # Local models: downloaded once, and shared by all runners.
  cache:
  # The workbench's /tmp, and the sockets between it and the runners.
  workbench-tmp:
  workbench-run:
  proxy-run:
