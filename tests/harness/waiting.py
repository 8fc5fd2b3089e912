import time

POLL_INTERVAL_SECONDS = 0.02


def wait_until(condition, timeout=30):
    """Poll `condition` for up to `timeout` seconds, and return its first truthy value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} is still false after {timeout} s."
        time.sleep(POLL_INTERVAL_SECONDS)
    return value
