"""The worker's Celery app: one task for each job type, used for Redis and HTTP notifications."""

import threading
from functools import partial
from uuid import UUID

from celery import Celery

from federation import protocol
from federation.common.broker import build_consumer_options
from federation.formats.worker_settings import WorkerConfig
from federation.worker.broker import build_broker_settings
from federation.worker.context import SiteContext
from federation.worker.executor import SerialJobExecutor, attempt_job

# One thread for each executor, and one that is always available to enqueue a notified job.
CONCURRENCY = 3


class TaskRunner:
    """Runs preview jobs in one serial executor, and all other jobs in a second."""

    def __init__(self, site: SiteContext) -> None:
        self._app = Celery("site", set_as_current=False)
        main_executor = SerialJobExecutor(partial(attempt_job, site))
        preview_executor = SerialJobExecutor(partial(attempt_job, site))
        self._executors = (main_executor, preview_executor)
        for kind in protocol.JobType:
            is_preview = kind == protocol.JobType.PREVIEW
            self._register_task(kind, preview_executor if is_preview else main_executor)

    @property
    def is_idle(self) -> bool:
        return not any(executor.is_busy for executor in self._executors)

    def start_consumer(self, config: WorkerConfig, broker_url: str) -> None:
        """Consume notifications from `broker_url` in a daemon thread until the process exits."""
        self._app.conf.update(build_broker_settings(config, broker_url))
        self._app.set_default()  # The pool's threads look up tasks in the default app.
        controller = self._app.WorkController(**build_consumer_options(concurrency=CONCURRENCY))
        threading.Thread(target=controller.start, name="celery", daemon=True).start()

    def dispatch_notification(self, notification: protocol.JobNotification) -> None:
        """Run the task for `notification`, which arrived over HTTP, in a new thread."""
        task = self._app.tasks[notification.kind.task_name]
        run_task = partial(task.apply, [str(notification.job)])
        threading.Thread(target=run_task, name="job", daemon=True).start()

    def has_job(self, job_id: UUID) -> bool:
        return any(executor.has_job(job_id) for executor in self._executors)

    def _register_task(self, kind: protocol.JobType, executor: SerialJobExecutor) -> None:
        def enqueue_job(job_id: str) -> None:
            executor.submit_job(UUID(job_id))

        self._app.task(enqueue_job, name=kind.task_name, shared=False, lazy=False)
