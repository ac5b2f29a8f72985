"""File operations, done as the user behind a path guard."""
