"""Root and PID 1 of the sandbox. It answers the host, and runs no code of the user's itself."""
