"""The supervisor's side of running user code."""
