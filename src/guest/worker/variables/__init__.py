"""Saving the namespace from a fork, and loading it into a new interpreter. docs/storage.md has the format."""
