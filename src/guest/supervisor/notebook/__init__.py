"""Writes a session's record as a notebook that runs outside pymcp."""
