# A gVisor executor for a team, on a machine that has only Docker. docs/self-hosting.md explains it.
name: pymcp

services:
  engine:
    image: pymcp-engine
    build:
      context: .
      dockerfile: images/Dockerfile
      target: engine
      network: host
      args:
        BASE: ${PYMCP_DEBIAN_IMAGE:-debian:trixie-slim}
        FULL: ${PYMCP_FULL_IMAGE:-false}
        APT: ${PYMCP_APT:-}
    pull_policy: never
    # dockerd makes cgroups, mounts and namespaces. This is as good as root on the host; user code is not given it.
    privileged: true
    network_mode: none
    restart: unless-stopped
    stop_grace_period: 30s
    volumes:
      - engine:/var/lib/docker
      - socket:/run/engine
      - ${PYMCP_SHARES_DIR:-./shares}:/shares:ro

  # Holds the engine's socket, and starts only sandboxes that the policy allows. It is built as the server is.
  launcher:
    image: pymcp-launcher
    command: [launcher]
    build: &build
      context: .
      dockerfile: images/server.Dockerfile
      network: host
      args:
        BASE: ${PYMCP_NODE_IMAGE:-node:24-slim}
    pull_policy: never
    depends_on:
      engine:
        condition: service_healthy
    user: "10001:10001"
    read_only: true
    cap_drop: [ALL]
    # Under SELinux a labelled container could read neither ./config nor the shares, unless they were relabelled.
    security_opt: &security [no-new-privileges:true, label=disable]
    network_mode: none
    healthcheck: { test: [CMD, test, -S, /run/launcher/launcher.sock], interval: 5s, start_period: 60s }
    restart: unless-stopped
    env_file: &settings
      - path: .env
        required: false
    environment:
      PYMCP_DOCKER_HOST: unix:///run/engine/docker.sock
      PYMCP_LAUNCHER: /run/launcher/launcher.sock
      PYMCP_INSTALLATION: ${COMPOSE_PROJECT_NAME}
    volumes:
      - socket:/run/engine
      - launcher:/run/launcher
      - ./config:/config:ro
      - ${PYMCP_SHARES_DIR:-./shares}:/shares:ro

  server:
    image: pymcp-server
    build: *build
    pull_policy: never
    depends_on: [launcher]
    user: "10001:10001"
    read_only: true
    cap_drop: [ALL]
    security_opt: *security
    restart: unless-stopped
    stop_grace_period: 40s
    ports:
      - 127.0.0.1:${PYMCP_PORT:-3001}:3001
    env_file: *settings
    environment:
      PYMCP_LAUNCHER: /run/launcher/launcher.sock
      PYMCP_INSTALLATION: ${COMPOSE_PROJECT_NAME}
    volumes:
      - state:/state
      - launcher:/run/launcher:ro
      - ./config:/config:ro
      - ${PYMCP_SHARES_DIR:-./shares}:/shares:ro

volumes:
  engine:
  socket:
  launcher:
  state:
