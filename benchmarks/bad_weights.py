"""Retrain the shipped BAD weights on the patients that `benchmarks.bad` does not score."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.held_out import is_held_out
from preprocessing.bad.runtime import BUNDLED_WEIGHTS_PATH
from preprocessing.batch import find_images
from preprocessing.phantoms import PROFILES, write_hospital

# Each collection's directories, and its sampling weight out of 12 (the phantoms have 1).
SOURCES = {
    "inbreast": (["hospitals/porto"], 4),
    "cesm": (["hospitals/cairo-1", "hospitals/cairo-2"], 2),
    "mias": (["film/mias"], 2),
    "ddsm": (["film/ddsm-masked/images"], 3),
}


def link_training_images(source_directories: list[Path], output_directory: Path) -> None:
    """Symlink the training images of `source_directories` into `output_directory`."""
    output_directory.mkdir()
    for directory in source_directories:
        for path in find_images(directory):
            if not is_held_out(path):
                (output_directory / path.name).symlink_to(path.resolve())


@click.command(help=__doc__)
@click.option(
    "--data",
    "data_directory",
    type=click.Path(exists=True, path_type=Path),
    default="../shared/data",
)
@click.option(
    "--out",
    "output_file",
    type=click.Path(dir_okay=False, path_type=Path),
    default=BUNDLED_WEIGHTS_PATH,
)
def main(data_directory: Path, output_file: Path) -> None:
    with TemporaryDirectory() as temporary_directory:
        phantom_directory = Path(temporary_directory, "phantoms")
        arguments: list[str | Path] = [phantom_directory]
        for name in PROFILES:
            write_hospital(phantom_directory / name, name, seed=901, patient_count=9)
        for name, (directories, sampling_weight) in SOURCES.items():
            staging_directory = Path(temporary_directory, name)
            link_training_images(
                [data_directory / directory for directory in directories], staging_directory
            )
            source_arguments: list[str | Path] = [staging_directory]
            if name == "ddsm":
                source_arguments = [
                    "--masked",
                    staging_directory,
                    data_directory / "film/ddsm-masked/masks",
                ]
            # train-bad samples its sources uniformly, so repeating a source weights it.
            arguments += sampling_weight * source_arguments
        command = [
            sys.executable,
            "-m",
            "federation",
            "train-bad",
            "--out",
            output_file,
            *arguments,
        ]
        subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
