"""`mammofed preprocess`: run the pipeline on local files, without a hub."""

from collections import Counter
from pathlib import Path

import click


@click.command("preprocess")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out",
    "output_directory",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The output directory for the images, their masks and report.jsonl.",
)
@click.option("--jobs", type=click.IntRange(min=1), help="The process count.  [default: CPU count]")
@click.option(
    "--bad",
    "weights_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Custom Breast Area Detection weights, from `mammofed train-bad`.",
)
def preprocess_images(
    path: Path, output_directory: Path, jobs: int | None, weights_path: Path | None
) -> None:
    """Preprocess the mammograms in PATH, a file or a directory, and report each file's status.

    Repeat the command to resume: unchanged files are skipped.
    """
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from preprocessing.ledger import DirectoryLockedError
    from preprocessing.reasons import Status
    from preprocessing.report import REPORT_FILE_NAME, ReportWriter
    from preprocessing.settings import Settings

    if weights_path:
        _validate_weights(weights_path)
    status_counts: Counter[Status] = Counter()
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    try:
        with (
            ReportWriter(path, output_directory, Settings(bad=weights_path)) as report,
            Progress(*columns, console=Console(stderr=True)) as progress,
        ):
            if not report.paths:
                raise click.ClickException(
                    f"{path} contains no DICOM, PNG, JPEG, TIFF or PGM files."
                )
            task = progress.add_task("Preprocessing", total=len(report.paths))
            for status in report.process_files(jobs):
                status_counts[status] += 1
                progress.advance(task)
    except DirectoryLockedError as error:
        raise click.ClickException(str(error)) from error
    except OSError as error:
        raise click.ClickException(
            f"Cannot write to {output_directory} ({error.strerror}); "
            "choose another directory with --out."
        ) from error
    except KeyboardInterrupt:
        click.echo("Stopped. Run the same command again to resume.", err=True)
        raise SystemExit(130) from None
    summary = ", ".join(f"{status_counts[status]} {status}" for status in Status)
    unchanged_summary = (
        f"; {report.unchanged_count} unchanged since the last run" if report.unchanged_count else ""
    )
    click.echo(f"{summary}{unchanged_summary}. See {output_directory / REPORT_FILE_NAME}", err=True)


def _validate_weights(path: Path) -> None:
    from preprocessing.bad import runtime

    try:
        runtime.load_session(path)
    except runtime.WeightsError as error:
        raise click.BadParameter(str(error), param_hint="--bad") from error
