"""Run the periodic tasks, which recover lost work, on timers independent of Redis and Celery."""

import logging
import threading
import time

from django.conf import settings
from django.db import close_old_connections

from federation.runtime.periodic_tasks import (
    PeriodicTask,
    get_periodic_tasks,
    register_periodic_task,
)

log = logging.getLogger("federation.reconciler")

HEARTBEAT_FILE = "reconciler.beat"


def start_reconciler() -> None:
    """Start one daemon thread for the fast tasks and one for the slow tasks.

    The threads end with the process, which is safe because every task tolerates interruption.
    """
    register_periodic_task(_touch_heartbeat_file)
    for name, is_slow in (("fast-tasks", False), ("slow-tasks", True)):
        tasks = get_periodic_tasks(is_slow=is_slow)
        threading.Thread(target=_run_tasks_forever, args=[tasks], name=name, daemon=True).start()


def _touch_heartbeat_file() -> None:
    (settings.HUB.data_directory / HEARTBEAT_FILE).touch()


def _run_tasks_forever(tasks: list[PeriodicTask]) -> None:
    due_times = dict.fromkeys(tasks, time.monotonic())
    while True:
        task = min(tasks, key=lambda candidate: due_times[candidate])
        time.sleep(max(0, due_times[task] - time.monotonic()))
        try:
            task.function()
        except Exception:
            log.exception(
                "Periodic task %s failed; retrying in %s s.",
                task.function.__name__,
                task.interval_seconds,
            )
        close_old_connections()
        due_times[task] = time.monotonic() + task.interval_seconds
