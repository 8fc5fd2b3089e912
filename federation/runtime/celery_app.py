"""The hub's Celery app. A message is only a notification: if it is lost, work is only delayed."""

import logging

from celery import Celery
from celery.signals import task_postrun
from django.conf import settings
from django.db import close_old_connections
from kombu.exceptions import OperationalError
from redis import RedisError

from federation.common.broker import build_celery_settings, build_queue

log = logging.getLogger(__name__)

HUB_QUEUE = "hub:tasks"

# Celery's Django fixup would import every view at startup, and reconnect for every task.
app = Celery("hub", fixups=[])
app.conf.update(build_celery_settings(url=settings.HUB.redis_url, queue=HUB_QUEUE, max_retries=0))


@task_postrun.connect  # type: ignore[untyped-decorator]
def _release_connection(**_: object) -> None:
    close_old_connections()


def send_task(
    task_name: str, argument: int | str, *, queue: str = HUB_QUEUE, task_id: str | None = None
) -> None:
    """Publish a message for `task_name` to `queue`. A broker error is logged, not raised."""
    try:
        app.send_task(
            task_name,
            [argument],
            task_id=task_id,
            queue=build_queue(queue),
            declare=[],
            retry=False,
        )
    except (OperationalError, RedisError) as error:
        log.warning(
            "Sending task %s(%s) failed, so its start is delayed: %s", task_name, argument, error
        )
