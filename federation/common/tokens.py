"""Random secrets, and the digests under which they are stored."""

import hashlib
import secrets


def generate_token() -> str:
    # Hexadecimal, so that a token never starts with "-" and is never parsed as a CLI option.
    return secrets.token_hex(24)


def compute_digest(token: str) -> str:
    """Return the SHA-256 of `token`.

    A fast hash is sufficient for a random token, and Redis ACLs accept SHA-256 digests.
    """
    return hashlib.sha256(token.encode()).hexdigest()
