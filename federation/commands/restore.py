from pathlib import Path

import click


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--home",
    "data_directory",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="An empty or new directory.  "
    "[default: the configured data directory of the hub or hospital in FILE]",
)
@click.option(
    "--allow-damaged",
    is_flag=True,
    help="Continue even if some of a hub's models or manifests are missing or damaged.",
)
def restore_data_directory(file: Path, data_directory: Path | None, allow_damaged: bool) -> None:
    """Restore a hub's or a hospital's data directory from FILE, a `mammofed backup` archive."""
    from federation.hub.backups.restoring import restore_backup

    kind, data_directory, problems = restore_backup(
        file, data_directory, allow_damaged=allow_damaged
    )
    for problem in problems:
        click.echo(f"Warning: {problem}", err=True)
    click.echo(f"Restored the {kind} into {data_directory}. Start it as before.")
