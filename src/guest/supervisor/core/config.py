"""What the host tells the supervisor in its first request."""

from __future__ import annotations


class Config:
    env: dict[str, str]
    shares: list[str]
    system_access: bool
    # A person approves each run, and is shown what tools have written.
    approvals: bool
    memory_mb: int
    disk_mb: int
    host_floor_mb: int
    history_mb: int
    history_file_mb: int
    # The sizes in bytes above which the host cuts stdout, stderr and a value.
    shown_bytes: list[int]
    # The imports that the host knows a package for.
    known_imports: list[str]
    ca_certificates: str
    preload: list[str]


config = Config()
