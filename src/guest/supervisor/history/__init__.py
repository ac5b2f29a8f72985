"""Finding what changed in the workspace, keeping it, and bringing it back."""
