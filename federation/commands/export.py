from pathlib import Path

import click

from federation.commands.site_options import data_directory_option
from federation.common.errors import SetupError


@click.command("export")
@click.argument(
    "output_directory", metavar="DIRECTORY", type=click.Path(file_okay=False, path_type=Path)
)
@click.option(
    "--size",
    "sizes",
    type=click.IntRange(32, 2048),
    multiple=True,
    default=[256],
    show_default=True,
    help="The input size of the models to be trained. Repeatable.",
)
@click.option(
    "--unmasked",
    is_flag=True,
    help="Also export images with an uncertain mask, and a resize-only copy of every image. "
    "These can show burned-in names. Only uncurated or unharmonised runs require them.",
)
@data_directory_option
def export_bundles(
    output_directory: Path, sizes: tuple[int, ...], unmasked: bool, data_directory: Path
) -> None:
    """Export this hospital's preprocessed images to DIRECTORY, for transfer to a repository.

    The files contain pseudonyms and no labels. The command sends nothing over the network.
    """
    from rich.console import Console
    from rich.progress import Progress

    from federation.worker.export import export_images
    from preprocessing.settings import Settings

    harmonise_values = (True, False) if unmasked else (True,)
    pipeline_configs = [
        Settings(size, harmonise=harmonise) for size in sizes for harmonise in harmonise_values
    ]
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task_id = progress.add_task("Preparing", total=None)

        def update_progress(completed_count: int, total_count: int) -> None:
            progress.update(task_id, completed=completed_count, total=total_count)

        for pipeline_config in pipeline_configs:
            try:
                image_count = export_images(
                    data_directory=data_directory,
                    output_directory=output_directory,
                    pipeline_config=pipeline_config,
                    include_unmasked=unmasked,
                    report_progress=update_progress,
                )
            except OSError as error:
                raise SetupError(f"Cannot write to {output_directory}: {error.strerror}.") from None
            kind = "cleaned" if pipeline_config.harmonise else "resized"
            click.echo(
                f"Wrote {image_count} {kind} images of {pipeline_config.size} pixels "
                f"to {output_directory}."
            )
