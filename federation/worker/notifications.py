"""Job notifications: from Redis if it is permitted and reachable, and otherwise by long-polling."""

import logging
import threading

from federation.common.errors import SetupError
from federation.formats.worker_settings import WorkerConfig
from federation.worker.broker import check_broker_connection, get_long_polling_reason
from federation.worker.context import SiteContext
from federation.worker.errors import UnreachableError
from federation.worker.tasks import TaskRunner

log = logging.getLogger(__name__)


def start_notification_listener(
    site: SiteContext, config: WorkerConfig, task_runner: TaskRunner, broker_url: str
) -> None:
    long_polling_reason = get_long_polling_reason(config, broker_url)
    if not long_polling_reason:
        try:
            check_broker_connection(config, broker_url)
        except UnreachableError as error:
            long_polling_reason = f"Redis is unreachable ({error})"
    if long_polling_reason:
        log.info("Receiving job notifications by long-polling, because %s.", long_polling_reason)
        threading.Thread(
            target=_poll_hub, args=[site, task_runner], name="poll", daemon=True
        ).start()
    else:
        log.info("Receiving job notifications from %s.", broker_url)
        task_runner.start_consumer(config, broker_url)


def _poll_hub(site: SiteContext, task_runner: TaskRunner) -> None:
    while not site.stop_event.is_set():
        try:
            response = site.egress.poll_notifications()
        except UnreachableError, SetupError, ValueError:  # The heartbeat loop logs the error.
            site.stop_event.wait(1)
        else:
            for notification in response.notifications:
                task_runner.dispatch_notification(notification)
