"""The host's requests, each a function of the services and the request."""
