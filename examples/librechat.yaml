# Add this to LibreChat's librechat.yaml, and PYMCP_CHAT_TOKEN to its .env. docs/chat.md explains it.
mcpSettings:
  allowedDomains: [python.example.com]

mcpServers:
  python:
    type: streamable-http
    url: https://python.example.com/mcp
    # Nobody is signed in when LibreChat starts, and the token is all that it needs.
    startup: false
    requiresOAuth: false
    serverInstructions: true
    # In milliseconds. A call answers after 45 s at the latest, with a job if it is still running.
    timeout: 120000
    headers:
      Authorization: "Bearer ${PYMCP_CHAT_TOKEN}"
      X-User-Id: "{{LIBRECHAT_USER_ID}}"
      X-Session-Id: "{{LIBRECHAT_BODY_CONVERSATIONID}}"
      X-User-Name: "{{LIBRECHAT_USER_NAME}}"
