"""The session's record: one SQLite database, and the chunks that it names. docs/storage.md has the format."""
