# Adds Open WebUI to the stack, with a sandbox for each person and chat. docs/chat.md explains it.
#
#   docker compose -f docker-compose.yml -f docker-compose.open-webui.yml up --wait
services:
  open-webui:
    image: ${PYMCP_OPEN_WEBUI_IMAGE:-openwebui/open-webui:0.12.4}
    depends_on:
      server:
        condition: service_healthy
    restart: unless-stopped
    ports:
      - 127.0.0.1:${PYMCP_CHAT_PORT:-3000}:8080
    # Its own settings, such as the address and the key of the model.
    env_file:
      - path: open-webui.env
        required: false
    environment:
      # Only for an `orchestrator` does it keep an attachment back until its chat exists, and so has a workspace.
      TERMINAL_SERVER_CONNECTIONS: >-
        [{"id": "pymcp", "name": "Python", "enabled": true,
        "url": "http://server:3001/open-webui", "path": "/openapi.json", "server_type": "orchestrator",
        "auth_type": "bearer", "key": "${PYMCP_CHAT_TOKEN:?Set PYMCP_CHAT_TOKEN in .env to a long random word}",
        "headers": {"X-User-Name": "{{USER_NAME}}"},
        "config": {"chat_uploads": "filesystem", "contexts": {"chat": {"context_id": "chat_id"}},
        "access_grants": [{"principal_type": "user", "principal_id": "*", "permission": "read"}]}}]
      DEFAULT_MODEL_METADATA: '{"terminalId": "pymcp"}'
    volumes:
      - open-webui:/app/backend/data

  server:
    environment:
      PYMCP_POLICY: ${PYMCP_POLICY:-/chat-policy.yaml}
      PYMCP_TOKENS: ${PYMCP_TOKENS:-},chat:${PYMCP_CHAT_TOKEN}
      PYMCP_SERVER_NAMES: server ${PYMCP_SERVER_NAMES:-}
      # For links, which a person's browser opens.
      PYMCP_PUBLIC_URL: ${PYMCP_PUBLIC_URL:-http://localhost:${PYMCP_PORT:-3001}}
    volumes: &policy
      - ./examples/chat-policy.yaml:/chat-policy.yaml:ro

  launcher:
    environment:
      PYMCP_POLICY: ${PYMCP_POLICY:-/chat-policy.yaml}
    volumes: *policy

volumes:
  open-webui:
