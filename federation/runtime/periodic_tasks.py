"""The registry of functions that the reconciler calls on a timer."""

from collections.abc import Callable
from dataclasses import dataclass

DEFAULT_INTERVAL_SECONDS = 2


@dataclass(frozen=True)
class PeriodicTask:
    function: Callable[[], None]
    interval_seconds: float
    is_slow: bool


_tasks: dict[Callable[[], None], PeriodicTask] = {}


def register_periodic_task(
    function: Callable[[], None],
    *,
    interval_seconds: float = DEFAULT_INTERVAL_SECONDS,
    is_slow: bool = False,
) -> None:
    """Schedule `function` to run at startup, then `interval_seconds` after each call returns.

    Tasks with `is_slow` run on a second thread, so that they cannot delay a run. `function` must
    be safe to interrupt at any point. Call this from `AppConfig.ready`.
    """
    _tasks[function] = PeriodicTask(function, interval_seconds, is_slow)


def get_periodic_tasks(*, is_slow: bool) -> list[PeriodicTask]:
    return [task for task in _tasks.values() if task.is_slow == is_slow]
