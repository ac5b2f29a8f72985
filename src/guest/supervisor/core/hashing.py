"""The hash that names chunks and records."""


def digest(content: bytes) -> str:
    # Imported here, as it loads OpenSSL, which a session that never writes a file can do without.
    import hashlib

    return hashlib.sha256(content).hexdigest()
