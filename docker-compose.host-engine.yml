# For a host whose own Docker has runsc:
#
#   docker compose -f docker-compose.yml -f docker-compose.host-engine.yml up
#
# No container is privileged. The launcher gets the host's Docker socket, and the server does not.
services:
  # Only puts the sandbox image into the host's engine.
  engine: !override
    image: pymcp-python
    build:
      context: .
      dockerfile: images/Dockerfile
      target: python
      network: host
      args:
        BASE: ${PYMCP_DEBIAN_IMAGE:-debian:trixie-slim}
    pull_policy: never
    command: ["true"]
    network_mode: none

  launcher:
    depends_on:
      engine:
        condition: service_completed_successfully
    group_add:
      - ${DOCKER_GID:?Set DOCKER_GID in .env to the number of the group that owns the Docker socket}
    volumes: !override
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/run/engine/docker.sock
      - launcher:/run/launcher
      - ./config:/config:ro
      - ${PYMCP_SHARES_DIR:-${PWD}/shares}:${PYMCP_SHARES_DIR:-${PWD}/shares}:ro

  server:
    volumes: !override
      - state:/state
      - launcher:/run/launcher:ro
      - ./config:/config:ro
      # The host's engine mounts the shares, so they have the host's own paths here.
      - ${PYMCP_SHARES_DIR:-${PWD}/shares}:${PYMCP_SHARES_DIR:-${PWD}/shares}:ro
