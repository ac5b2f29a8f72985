# The policy of docker-compose.open-webui.yml. To change it, copy it to config/policy.yaml and set PYMCP_POLICY.
principals:
  chat:
    acts_for: { user_header: X-User-Id, session_header: X-Session-Id, name_header: X-User-Name }
