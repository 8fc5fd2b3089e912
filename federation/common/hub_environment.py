"""The environment variables that configure a hub, which other processes must not inherit."""

import os

UNPREFIXED_VARIABLES = ("DATABASE_URL", "REDIS_URL", "EMAIL_URL", "EMAIL_FROM")


def is_hub_variable(name: str) -> bool:
    return name.startswith("MAMMOFED_") or name in UNPREFIXED_VARIABLES


def clear_hub_variables(*, preserved: tuple[str, ...] = ()) -> None:
    """Remove hub variables, except `preserved`, from `os.environ`.

    Child processes then inherit no configuration from another hub.
    """
    for name in list(os.environ):
        if is_hub_variable(name) and name not in preserved:
            del os.environ[name]
