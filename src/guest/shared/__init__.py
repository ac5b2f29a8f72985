"""The little that both the supervisor and the worker use."""
