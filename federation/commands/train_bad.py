"""`mammofed train-bad`: train Breast Area Detection on local images."""

import os
from pathlib import Path

import click

from federation.common.errors import SetupError

EXISTING_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command("train-bad")
@click.argument("image_directories", nargs=-1, type=EXISTING_DIRECTORY, metavar="[FOLDERS]...")
@click.option(
    "--masked",
    "masked_directories",
    type=(EXISTING_DIRECTORY, EXISTING_DIRECTORY),
    multiple=True,
    metavar="IMAGES MASKS",
    help="Images with existing masks: STEM.png or STEM.mask.png, white on the breast.",
)
@click.option(
    "--out",
    "output_path",
    required=True,
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="The output path of the weights, for `mammofed preprocess --bad`.",
)
@click.option("--steps", "step_count", type=click.IntRange(min=20), default=6000, show_default=True)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
def train_breast_detection(
    image_directories: tuple[Path, ...],
    masked_directories: tuple[tuple[Path, Path], ...],
    output_path: Path,
    step_count: int,
    seed: int,
) -> None:
    """Train Breast Area Detection on FOLDERS: directories of artefact-free digital mammograms.

    K-means segments each image, and masks that fail validation are discarded. A U-Net is trained to
    predict the remaining masks from images augmented with synthetic labels, borders and fog.
    Directories are sampled with equal probability: list a directory twice to double its weight.
    """
    sources = [*((directory, None) for directory in image_directories), *masked_directories]
    if not sources:
        raise click.UsageError("Specify at least one directory of mammograms.")

    from rich.console import Console
    from rich.progress import Progress

    from federation.common.files import write_atomically
    from preprocessing.bad.trainer.fitting import to_onnx, train_network
    from preprocessing.bad.trainer.loading import load_examples
    from preprocessing.batch import find_images

    output_path.parent.mkdir(parents=True, exist_ok=True)
    examples_by_source = {}
    for source in dict.fromkeys(sources):
        image_directory, mask_directory = source
        examples = list(load_examples(find_images(image_directory), mask_directory))
        examples_by_source[source] = [example for example in examples if example]
        click.echo(
            f"{image_directory}: {len(examples_by_source[source])} of {len(examples)} images kept",
            err=True,
        )
        if not examples_by_source[source]:
            raise SetupError(
                f"No image in {image_directory} is readable and has a valid mask. "
                "Use clean digital mammograms, or supply masks with --masked."
            )

    with Progress(console=Console(stderr=True)) as progress:
        progress_task = progress.add_task("Training", total=step_count)
        network = train_network(
            [examples_by_source[source] for source in sources],
            step_count=step_count,
            seed=seed,
            loader_worker_count=(os.process_cpu_count() or 1) - 1,
            on_step=lambda loss: progress.update(
                progress_task, advance=1, description=f"Loss {loss:.3f}"
            ),
        )
    write_atomically(output_path, to_onnx(network))
    click.echo(f"Wrote {output_path}.", err=True)
