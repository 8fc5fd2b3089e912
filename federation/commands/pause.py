from pathlib import Path

import click

from federation.commands.site_options import data_directory_option


@click.command("pause")
@data_directory_option
def pause_worker(data_directory: Path) -> None:
    """Pause the worker until `mammofed resume`, even across restarts.

    The worker aborts its current job and claims no other job.
    """
    from federation.worker.config import PAUSE_FILE, load_config

    config = load_config(data_directory)
    (data_directory / PAUSE_FILE).touch()
    click.echo(
        f"{config.hospital_name} is paused. "
        "The worker reports only this status to the hub, and runs wait until it resumes."
    )
