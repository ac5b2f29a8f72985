"""How a command line reaches the shell."""

from __future__ import annotations

# An argument may have 128 KB, and a character four bytes.
_PIECE = 30_000


def arguments(shell: str, command: str) -> list[str]:
    if len(command) <= _PIECE:
        return [shell, "-c", command]
    pieces = [command[start : start + _PIECE] for start in range(0, len(command), _PIECE)]
    joined = "".join(f"${{{number + 1}}}" for number in range(len(pieces)))
    return [shell, "-c", f'eval "set --; {joined}"', shell, *pieces]
