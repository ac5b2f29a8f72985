"""The path guard, walking folders, and the session's use of the disk."""
