import os
import signal
import threading
from pathlib import Path

import click

from federation.commands.site_options import data_directory_option


@click.command("worker")
@click.option(
    "--threads",
    "thread_count",
    type=click.IntRange(min=1),
    help="The training thread count. Equal counts produce identical weights.  [default: CPU count]",
)
@data_directory_option
def start_worker(thread_count: int | None, data_directory: Path) -> None:
    """Run the worker, which executes the hub's jobs. Every connection to the hub is outbound."""
    # This variable would make Celery load Django, which the worker does not use.
    os.environ.pop("DJANGO_SETTINGS_MODULE", None)
    # Install the signal handlers before importing torch, which takes seconds.
    shutdown_event = threading.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, lambda *_: shutdown_event.set())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal_number])  # A restart blocks the signal.
    from federation.worker.service import run_worker

    run_worker(
        data_directory=data_directory, thread_count=thread_count, shutdown_event=shutdown_event
    )
