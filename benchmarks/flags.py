"""Measure the flag rates on real images, and the recall of defects injected into those images.

Run as `python -m benchmarks.flags DATA`, where DATA contains hospitals/ and film/.
"""

import argparse
import csv
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.defects import DEFECTS
from preprocessing.pipeline import process
from preprocessing.reasons import FLAGS, Reason
from preprocessing.transforms import imaging
from preprocessing.transforms.orientation import infer_orientation

HOSPITALS = ("porto", "cairo-1", "cairo-2")
FILM_COLLECTIONS = ("mias", "ddsm", "ddsm-masked/images")
FLAG_COLUMNS = [reason for reason in Reason if reason in FLAGS]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=Path("../shared/data"))
    parser.add_argument("--plants", type=int, default=40, help="of each fault in each hospital")
    options = parser.parse_args()
    if not (options.data / "hospitals").is_dir():
        parser.error(f"{options.data} has no hospitals/ subdirectory; pass the data directory.")
    cv2.setNumThreads(1)

    splits = {name: _split_by_patient(options.data / "hospitals" / name) for name in HOSPITALS}
    held_out_paths = {name: held_out for name, (_, held_out) in splits.items()}
    image_sets = {f"{name}, held out": paths for name, paths in held_out_paths.items()}
    image_sets |= {f"{name}, tuning": tuning for name, (tuning, _) in splits.items()}
    for name in FILM_COLLECTIONS:
        image_sets[name.partition("/")[0]] = sorted(
            (options.data / "film" / name).glob("*.[jp][pn]g")
        )
    _print_table(
        ["Images", "Count", *(f"`{reason}`" for reason in FLAG_COLUMNS), "Any flag"],
        (
            [name, str(len(paths)), *_compute_flag_rates(paths)]
            for name, paths in image_sets.items()
        ),
    )
    _print_table(
        ["Planted fault", *HOSPITALS],
        (
            [
                defect,
                *(
                    _measure_recall(defect, paths, options.plants)
                    for paths in held_out_paths.values()
                ),
            ]
            for defect in DEFECTS
        ),
    )


def _split_by_patient(hospital_directory: Path) -> tuple[list[Path], list[Path]]:
    """Split the images in `hospital_directory` by patient into (tuning, held-out) paths."""
    splits: tuple[list[Path], list[Path]] = ([], [])
    with (hospital_directory / "labels.csv").open(encoding="utf-8", newline="") as labels_file:
        for row in csv.DictReader(labels_file):
            splits[zlib.crc32(row["patient"].encode()) % 2].append(hospital_directory / row["file"])
    return splits


def _compute_flag_rates(paths: list[Path]) -> list[str]:
    flags = [FLAGS.intersection(process(path).reasons) for path in paths]
    counts = [sum(reason in image_flags for image_flags in flags) for reason in FLAG_COLUMNS]
    return [*map(str, counts), f"{sum(map(bool, flags)) / len(paths):.1%}"]


def _measure_recall(defect: str, paths: list[Path], injection_count: int) -> str:
    """Inject `defect` into up to `injection_count` of `paths`, and return the formatted recall.

    Only the reason code of `defect` counts as a detection. Images that already have that reason
    code are skipped.
    """
    reason, inject_defect = DEFECTS[defect]
    rng = np.random.default_rng(list(defect.encode()))
    detections: list[bool] = []
    with TemporaryDirectory() as directory:
        defective_path = Path(directory) / "planted.pgm"
        for index in np.resize(rng.permutation(len(paths)), injection_count):
            original_result = process(paths[index])
            if (
                original_result.mask is None
                or not original_result.mask.any()
                or reason in original_result.reasons
            ):
                continue
            image = np.asarray(cv2.imread(str(paths[index]), cv2.IMREAD_GRAYSCALE), np.float32)
            breast = imaging.resize_mask(original_result.mask, image.shape)
            orientation = infer_orientation(breast)
            defective_image = inject_defect(
                orientation.reorient_image(image / 255).copy(),
                orientation.reorient_image(breast).copy(),
                rng,
            )
            if orientation.flip_horizontal:
                defective_image = defective_image[:, ::-1]
            cv2.imwrite(
                str(defective_path), np.rint(255 * defective_image.clip(0, 1)).astype(np.uint8)
            )
            detections.append(reason in process(defective_path).reasons)
    return (
        f"{sum(detections) / len(detections):.0%} of {len(detections)}"
        if detections
        else "none planted"
    )


def _print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


if __name__ == "__main__":
    main()
