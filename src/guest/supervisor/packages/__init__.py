"""The session's own packages, layered on those of the image."""
