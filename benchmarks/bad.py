"""Score the pipeline's breast mask on patients and artefacts held out from its training.

python -m benchmarks.bad [--data DIR] [--bad FILE] [--sheets DIR]
"""

import os
import re
import statistics
import tempfile
import timeit
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from benchmarks.bad_artefacts import ARTEFACTS, Scene
from benchmarks.bad_scores import MaskScore, format_markdown_table, score_mask
from benchmarks.bad_sheets import render_tile, write_sheets
from benchmarks.held_out import is_held_out
from preprocessing.arrays import Mask
from preprocessing.batch import find_images, process_many
from preprocessing.reasons import Reason
from preprocessing.result import PipelineResult
from preprocessing.settings import Settings

_FILM_ROW = "Scanned film, against drawn masks"
_WORST_CASE_COUNT = 8  # Cases per error type on a row's contact sheet.


@dataclass(frozen=True)
class MaskCase:
    path: Path
    breast: Mask
    artefact: Mask
    inverted: bool = False


@dataclass(frozen=True)
class MaskEvaluation:
    path: Path
    mask: Mask
    score: MaskScore


@click.command(help=__doc__)
@click.option(
    "--data",
    "data_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default="../shared/data",
    show_default=True,
    help="The folder with hospitals/porto, film/ and digital/.",
)
@click.option(
    "--bad",
    "weights_file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Weights to score in place of the shipped ones.",
)
@click.option(
    "--sheets",
    "sheet_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write contact sheets of every film and of each row's worst cases here.",
)
def main(data_directory: Path, weights_file: Path | None, sheet_directory: Path | None) -> None:
    settings = Settings(bad=weights_file)
    digital_paths = _list_held_out_images(data_directory / "hospitals/porto/images")
    scores_by_row = {}
    for row_name, cases in _generate_rows(
        digital_paths, _list_held_out_images(data_directory / "film/ddsm-masked/images")
    ):
        evaluations = _evaluate_masks(cases, settings)
        scores_by_row[row_name] = [evaluation.score for evaluation in evaluations]
        if sheet_directory:
            write_sheets(
                _render_worst_tiles(evaluations),
                sheet_directory,
                re.sub(r"\W+", "-", f"worst {row_name}".lower()),
            )
    click.echo(format_markdown_table(scores_by_row))
    if sheet_directory:
        write_sheets(_render_real_artefact_tiles(data_directory, settings), sheet_directory, "film")
    median_ms = _measure_median_milliseconds(digital_paths)
    click.echo(f"\nOne mask on one thread, shipped weights: {median_ms:.1f} ms (median).")


def _list_held_out_images(directory: Path) -> list[Path]:
    paths = [path for path in sorted(directory.glob("*.png")) if is_held_out(path)]
    if not paths:
        raise click.ClickException(f"{directory} contains no held-out PNG image; check --data.")
    return paths


def _generate_rows(
    digital_paths: Sequence[Path], film_paths: Sequence[Path]
) -> Iterator[tuple[str, list[MaskCase]]]:
    """Yield each table row's name and cases from `digital_paths` and `film_paths`.

    Advancing the iterator deletes the cases' files.
    """
    for row_name in ARTEFACTS:
        with tempfile.TemporaryDirectory() as directory:
            with ThreadPoolExecutor(os.process_cpu_count()) as executor:
                cases = list(
                    executor.map(
                        partial(_build_digital_case, row_name, Path(directory)), digital_paths
                    )
                )
            yield row_name, cases
    yield _FILM_ROW, [_build_film_case(path) for path in film_paths]


def _build_digital_case(row_name: str, directory: Path, source: Path) -> MaskCase:
    source_pixels = _read_greyscale(source)
    breast = source_pixels > 0  # Air is exactly 0 in these images.
    rng = np.random.default_rng(zlib.crc32(f"{row_name}/{source.name}".encode()))
    scene = ARTEFACTS[row_name](
        Scene(source_pixels / np.float32(255), breast, np.zeros_like(breast)), rng
    )
    pixels = np.rint(255 * scene.pixels.clip(0, 1)).astype(np.uint8)
    Image.fromarray(pixels).save(directory / source.name, compress_level=0)
    return MaskCase(directory / source.name, scene.breast, scene.artefact, scene.inverted)


def _build_film_case(path: Path) -> MaskCase:
    breast = _read_greyscale(path.parent.parent / "masks" / path.name) > 0
    return MaskCase(path, breast, np.zeros_like(breast))


def _read_greyscale(path: Path) -> NDArray[np.uint8]:
    with Image.open(path) as image:
        return np.asarray(image.convert("L"))


def _evaluate_masks(cases: Sequence[MaskCase], settings: Settings) -> list[MaskEvaluation]:
    evaluations = []
    results = process_many([case.path for case in cases], settings)
    for case, (path, result) in zip(cases, results, strict=True):
        mask = _require_mask(path, result)
        mask_score = score_mask(
            mask,
            case.breast,
            case.artefact,
            uncertain=Reason.UNCERTAIN_MASK in result.reasons,
            has_polarity_error=result.inverted != case.inverted,
        )
        evaluations.append(MaskEvaluation(path, mask, mask_score))
    return evaluations


def _require_mask(path: Path, result: PipelineResult) -> Mask:
    if result.mask is None:
        raise click.ClickException(f"{path.name} has no mask: {result.findings[0].detail}")
    return result.mask


def _render_worst_tiles(evaluations: Sequence[MaskEvaluation]) -> list[Image.Image]:
    """Return tiles of the lowest-scoring `evaluations`, each case at most once.

    The criteria, in order: lowest Dice, most breast tissue removed, most artefact pixels retained.
    """
    ranked = sorted(evaluations, key=lambda evaluation: evaluation.score.dice)
    ranked[_WORST_CASE_COUNT:] = sorted(
        ranked[_WORST_CASE_COUNT:], key=lambda evaluation: -evaluation.score.removed_fraction
    )
    ranked[2 * _WORST_CASE_COUNT :] = sorted(
        ranked[2 * _WORST_CASE_COUNT :],
        key=lambda evaluation: -(evaluation.score.retained_pixel_count or 0),
    )
    return [
        render_tile(
            evaluation.path, evaluation.mask, _format_caption(evaluation.path, evaluation.score)
        )
        for evaluation in ranked[: 3 * _WORST_CASE_COUNT]
    ]


def _format_caption(path: Path, mask_score: MaskScore) -> str:
    flag_text = ", uncertain" if mask_score.uncertain else ""
    retained_text = (
        ""
        if mask_score.retained_pixel_count is None
        else f", kept {mask_score.retained_pixel_count} px"
    )
    score_text = f"Dice {mask_score.dice:.3f}, cut {mask_score.removed_fraction:.1%}"
    return f"{path.stem[:18]}{flag_text}\n{score_text}{retained_text}"


def _render_real_artefact_tiles(data_directory: Path, settings: Settings) -> list[Image.Image]:
    """Return a tile for each image in `data_directory` that has real artefacts."""
    image_paths = find_images(data_directory / "film") + find_images(data_directory / "digital")
    paths = [path for path in image_paths if path.parent.name != "masks"]
    tiles = []
    for path, result in process_many(paths, settings):
        name = f"{path.stem} (held out)" if is_held_out(path) else path.stem
        tiles.append(
            render_tile(path, _require_mask(path, result), f"{name}\n{', '.join(result.reasons)}")
        )
    return tiles


def _measure_median_milliseconds(paths: Sequence[Path]) -> float:
    from preprocessing.bad import detect_breast

    overviews = [_read_greyscale(path).astype(np.uint16) * 257 for path in paths]
    detect_breast(
        overviews[0]
    )  # Warm-up: loads the weights, and each library whose thread count is limited below.
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        durations = [
            timeit.timeit(partial(detect_breast, overview), number=1) for overview in overviews
        ]
    return 1000 * statistics.median(durations)


if __name__ == "__main__":
    main()
