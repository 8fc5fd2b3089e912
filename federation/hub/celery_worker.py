"""The hub's background process, which runs the Celery worker and the reconciler."""

import django

from federation.common.broker import build_consumer_options
from federation.common.memory import reuse_freed_memory, tune_garbage_collector

if __name__ == "__main__":
    django.setup()
    from federation.hub.reconciler import start_reconciler
    from federation.runtime.celery_app import app

    tune_garbage_collector()
    reuse_freed_memory()
    start_reconciler()
    app.Worker(quiet=True, **build_consumer_options(concurrency=2)).start()
