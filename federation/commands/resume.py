from pathlib import Path

import click

from federation.commands.site_options import data_directory_option


@click.command("resume")
@data_directory_option
def resume_worker(data_directory: Path) -> None:
    """Resume the worker after `mammofed pause`, so that it claims jobs again."""
    from federation.worker.config import PAUSE_FILE, load_config

    config = load_config(data_directory)
    (data_directory / PAUSE_FILE).unlink(missing_ok=True)
    click.echo(f"{config.hospital_name} claims jobs again.")
