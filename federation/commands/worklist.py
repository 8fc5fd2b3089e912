from pathlib import Path

import click

from federation.commands.site_options import data_directory_option
from federation.protocol import EXCLUDE_REASONS, ID_PREFIX, MAX_WORKLIST
from preprocessing.labels.options import DEFAULT_OPTIONS


def _validate_username(_: click.Context, __: click.Parameter, name: str) -> str:
    if len(name) > 150:
        raise click.BadParameter(f"The username has {len(name)} characters; the maximum is 150.")
    return name


clinician_option = click.option(
    "--clinician",
    required=True,
    metavar="NAME",
    callback=_validate_username,
    help="The reviewer's username on the hub.",
)


@click.group("worklist")
def manage_worklists() -> None:
    """Write and submit worklists, to review flagged images in this hospital's viewer."""


@manage_worklists.command("write")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@clinician_option
@click.option(
    "--limit",
    type=click.IntRange(1, MAX_WORKLIST),
    default=1000,
    show_default=True,
    help="The maximum number of images. They are reserved for this clinician for 14 days.",
)
@data_directory_option
def write_worklist_file(file: Path, clinician: str, limit: int, data_directory: Path) -> None:
    """Write the pending images to FILE, as CSV, with their accession numbers and file paths."""
    from federation.worker.worklist import write_worklist

    image_count = write_worklist(
        data_directory=data_directory, path=file, clinician=clinician, limit=limit
    )
    if not image_count:
        click.echo(f"No image is waiting for {clinician}.")
        return
    click.echo(
        f"Wrote {image_count} images to {file}. It names patients, so keep it in the hospital.\n"
        "Fill in `decision` (keep or exclude), the `reason` to exclude "
        f"({', '.join(EXCLUDE_REASONS)}) and any `corrected_` column.\n"
        "Then run: mammofed worklist read"
    )


@manage_worklists.command("read")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@clinician_option
@click.option(
    "--encoding",
    default=DEFAULT_OPTIONS.encoding,
    show_default=True,
    metavar="NAME",
    help="Text encoding of a CSV file, such as cp1252.",
)
@data_directory_option
def read_worklist_file(file: Path, clinician: str, encoding: str, data_directory: Path) -> None:
    """Submit the decisions in FILE (CSV or Excel). Rows without a decision remain pending."""
    from federation.worker.worklist import submit_worklist

    response = submit_worklist(
        data_directory=data_directory, path=file, clinician=clinician, encoding=encoding
    )
    click.echo(
        f"{response.recorded_count} decisions recorded, {response.unchanged_count} known already."
    )
    for outcome in response.ignored_outcomes:
        click.echo(
            f"The column corrected_{outcome} is ignored, as the hospital has not indexed that "
            "outcome for an accepted study."
        )
    if response.skipped_images:
        image_ids = "\n".join(f"  {ID_PREFIX}{pseudonym}" for pseudonym in response.skipped_images)
        click.echo(f"Skipped, as missing or reserved by another clinician:\n{image_ids}")
    if response.changed_images:
        image_ids = "\n".join(f"  {ID_PREFIX}{pseudonym}" for pseudonym in response.changed_images)
        click.echo(
            "Not recorded, as the images or labels of the breast have changed since the worklist "
            f"was written. Write a new worklist for:\n{image_ids}"
        )
