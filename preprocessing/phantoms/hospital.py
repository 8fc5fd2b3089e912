"""Write a phantom hospital's directory: four views per patient, and a label table."""

import csv
import itertools
from pathlib import Path

import numpy as np
from numpy.random import Generator

from preprocessing.phantoms import faults
from preprocessing.phantoms.anatomy import OUTLINES, View, draw_breast
from preprocessing.phantoms.cohort import SIDES, Condition, Patient, Side, generate_cohort
from preprocessing.phantoms.dicom import build_dataset
from preprocessing.phantoms.lesions import add_lesion
from preprocessing.phantoms.profiles import PROFILES, HospitalProfile
from preprocessing.phantoms.texture import Intensities

BAD_SCANS = {
    Condition.CUT_OFF: faults.truncate_readout,
    Condition.OVEREXPOSED: faults.overexpose_image,
}


def write_hospital(
    output_directory: Path, name: str, *, seed: int, patient_count: int = 60
) -> None:
    """Write `images/*.dcm`, then `labels.csv`, in `output_directory`. The output is deterministic.

    If `patient_count` is at least 5, there is at least one case each of BI-RADS 0, BI-RADS 6, clips
    and tagged implants. If it is at least 30, the digital hospitals also have a cropped image and
    an overexposed image.
    """
    if name not in PROFILES:
        raise ValueError(f"name is {name!r}; expected one of: {', '.join(PROFILES)}.")
    if patient_count < 1:
        raise ValueError(f"patient_count is {patient_count}; expected at least 1.")
    profile = PROFILES[name]
    rng = np.random.default_rng(list(f"{name}/{seed}".encode()))
    (output_directory / "images").mkdir(parents=True, exist_ok=True)

    rows = []
    cohort = generate_cohort(name, profile, patient_count, rng)
    for patient, side, view in itertools.product(cohort, SIDES, OUTLINES):
        relative_path = f"images/{patient.id}_{side}_{view}.dcm"
        build_dataset(
            _render_view(patient, side, view, profile, rng),
            profile,
            patient_id=patient.id,
            exam_key=f"{patient.id}/{seed}/{patient_count}",
            side=side,
            view=view,
            has_implant_tag=patient.condition is Condition.TAGGED_IMPLANTS,
        ).save_as(output_directory / relative_path, enforce_file_format=True)
        rows.append((relative_path, patient.id, side, view, patient.lesions[side].birads))

    with (output_directory / "labels.csv").open("w", encoding="utf-8", newline="") as table_file:
        csv.writer(table_file).writerows([("file", "patient", "side", "view", "birads"), *rows])


def _render_view(
    patient: Patient, side: Side, view: View, profile: HospitalProfile, rng: Generator
) -> Intensities:
    """Return one view of `patient` as displayed at the hospital that `profile` describes."""
    breast = add_lesion(draw_breast(patient.anatomy, view, rng), patient.lesions[side], rng)
    if patient.condition in (Condition.TAGGED_IMPLANTS, Condition.UNTAGGED_IMPLANTS):
        breast = faults.add_implant(breast, rng)
    if patient.condition is Condition.CLIPS and side == patient.affected_side:
        breast = faults.add_clips(breast, rng)

    pixels = breast.pixels.copy()
    pixels[breast.mask] **= profile.gamma * rng.uniform(0.95, 1.05)  # Random exposure variation.
    if patient.condition in BAD_SCANS and (side, view) == (patient.affected_side, "CC"):
        pixels = BAD_SCANS[patient.condition](pixels, rng)
    if side == "R":
        pixels = pixels[:, ::-1]
    if profile.has_burned_in_labels:
        pixels = faults.burn_label(pixels, side + view, on_left=side == "R", plate=profile.is_film)
    return faults.simulate_film_scan(pixels, rng) if profile.is_film else pixels
