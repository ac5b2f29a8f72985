# For a host whose own Docker has runsc:
#
#   docker compose -f docker-compose.yml -f docker-compose.host-engine.yml up
#
# No container is privileged, but the server gets the host's Docker socket. Whoever takes over the server is then root
# on the host, and can reach every other container there.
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

  server:
    depends_on:
      engine:
        condition: service_completed_successfully
    group_add:
      - ${DOCKER_GID:?Set DOCKER_GID in .env to the number of the group that owns the Docker socket}
    volumes: !override
      - state:/state
      - ./config:/config:ro
      - ${DOCKER_SOCKET:-/var/run/docker.sock}:/run/engine/docker.sock
      # The host's engine mounts the shares, so they have the host's own paths here.
      - ${PYMCP_SHARES_DIR:-${PWD}/shares}:${PYMCP_SHARES_DIR:-${PWD}/shares}:ro
