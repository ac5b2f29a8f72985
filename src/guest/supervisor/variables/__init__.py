"""Saved variables. Only the worker pickles and unpickles: to the supervisor they are chunks of bytes."""
