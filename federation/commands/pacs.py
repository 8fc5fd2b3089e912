from pathlib import Path

import click

from federation.commands.site_options import data_directory_option


@click.command("pacs")
@click.option(
    "--listen", metavar="HOST:PORT", help="The local address on which to listen for the PACS."
)
@click.option(
    "--allow", multiple=True, metavar="TITLE", help="An allowed calling AE title. Repeatable."
)
@click.option(
    "--from",
    "networks",
    multiple=True,
    metavar="ADDRESS",
    help="An allowed source address or network. Repeatable.",
)
@click.option("--title", default="MAMMOFED", show_default=True, help="The worker's AE title.")
@click.option("--off", is_flag=True, help="Disable the receiver. Received images are retained.")
@data_directory_option
def configure_pacs(
    listen: str | None,
    allow: tuple[str, ...],
    networks: tuple[str, ...],
    title: str,
    off: bool,
    data_directory: Path,
) -> None:
    """Configure the worker to receive images by DICOM C-STORE and to respond to C-ECHO."""
    from pydantic import ValidationError

    from federation.formats.worker_settings import PacsSettings
    from federation.worker.config import RECEIVED_DIRECTORY, edit_config

    if off == bool(listen and allow):
        raise click.UsageError("Pass either --listen and --allow, or --off.")
    host, _, port = (listen or "").rpartition(":")
    fields = {"host": host.strip("[]"), "port": port, "allowed": allow, "networks": networks}
    try:
        pacs = None if off else PacsSettings.model_validate(fields | {"title": title})
    except ValidationError as error:
        first_error = error.errors()[0]
        expected = _EXPECTED_VALUES[str(first_error["loc"][0])]
        raise click.UsageError(
            f"{first_error['input']!r} is invalid; expected {expected}."
        ) from None
    with edit_config(data_directory) as config:
        config.pacs = pacs
    if off:
        click.echo("The worker no longer receives images.")
    else:
        received_directory = data_directory / RECEIVED_DIRECTORY
        click.echo(f"The worker receives as {title} on {listen}, into {received_directory}.")


_EXPECTED_VALUES = {
    **dict.fromkeys(("host", "port"), "HOST:PORT for --listen"),
    **dict.fromkeys(("title", "allowed"), "an AE title of 1 to 16 ASCII characters"),
    "networks": "an address or a network, such as 10.1.2.0/24",
}
