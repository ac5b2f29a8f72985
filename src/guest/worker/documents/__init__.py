"""Libraries parse documents. Where one would misread or drop something, a step here first rewrites that as text."""
