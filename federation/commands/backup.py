import os
from pathlib import Path

import click

from federation.common.errors import SetupError


@click.command("backup")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--home",
    "data_directory",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The data directory of a hub or a hospital.  [default: detected on this machine]",
)
@click.option(
    "--allow-damaged",
    is_flag=True,
    help="Continue even if some of a hub's models or manifests are missing or damaged.",
)
def back_up_data_directory(file: Path, data_directory: Path | None, allow_damaged: bool) -> None:
    """Back up a hub, or a hospital's key and store, to FILE. The hub or worker may be running."""
    from federation.hub.backups.archives import create_backup

    kind, data_directory = _find_backup_source(data_directory)
    problems = create_backup(kind, data_directory, file, allow_damaged=allow_damaged)
    for problem in problems:
        click.echo(f"Warning: {problem}", err=True)
    click.echo(
        f"Wrote the {kind} in {data_directory} to {file}. "
        "The archive contains secrets: protect it like the data directory."
    )


def _find_backup_source(data_directory: Path | None) -> tuple[str, Path]:
    """Return the kind and path of the only data directory that matches a known layout.

    Only `data_directory` is checked if it is set. Among several matches, a directory whose
    environment variable is set takes precedence.
    """
    from federation.hub.backups.layouts import LAYOUTS

    if data_directory:
        directories = [data_directory]
    else:
        directories = [layout.get_configured_directory() for layout in LAYOUTS.values()]
    matches = {
        (kind, directory)
        for directory in directories
        for kind, layout in LAYOUTS.items()
        if layout.matches_directory(directory)
    }
    configured_matches = {
        (kind, directory)
        for kind, directory in matches
        if os.environ.get(LAYOUTS[kind].environment_variable)
    }
    matches = configured_matches or matches
    if len(matches) != 1:
        searched_paths = " and ".join(map(str, directories))
        contents = "both a hub and a hospital" if matches else "no hub and no hospital"
        raise SetupError(
            f"Found {contents} in {searched_paths}. Specify the data directory with --home."
        )
    return matches.pop()
