"""Generate a phantom hospital's patients, with their lesions and special conditions."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

import numpy as np
from numpy.random import Generator

from preprocessing.phantoms.anatomy import BreastAnatomy
from preprocessing.phantoms.lesions import Lesion
from preprocessing.phantoms.profiles import HospitalProfile

Side = Literal["L", "R"]
SIDES: tuple[Side, Side] = ("R", "L")

BIRADS_0_FRACTION = 0.04  # The fraction of patients with a BI-RADS 0 assessment.
BIRADS_6_FRACTION = 0.03
MIN_PATIENTS_FOR_BAD_SCANS = 30  # Smaller hospitals have too few images to include bad scans.


class Condition(Enum):
    NONE = auto()
    TAGGED_IMPLANTS = auto()
    UNTAGGED_IMPLANTS = auto()
    CLIPS = auto()
    CUT_OFF = auto()
    OVEREXPOSED = auto()
    BIRADS_0 = auto()
    BIRADS_6 = auto()


@dataclass(frozen=True)
class Patient:
    id: str
    anatomy: BreastAnatomy
    lesions: dict[Side, Lesion]
    condition: Condition
    affected_side: Side  # The side of `condition`, except for implants, which are bilateral.


def generate_cohort(
    name: str, profile: HospitalProfile, patient_count: int, rng: Generator
) -> list[Patient]:
    """Return `patient_count` patients for the hospital `name`.

    The fractions in `profile` are met by quota, so that a small cohort also matches them.
    """
    quantiles = (np.arange(2 * patient_count) + 0.5) / (2 * patient_count)
    categories = 1 + np.searchsorted(np.cumsum(profile.class_fractions), quantiles)
    pairs = rng.permutation(categories).reshape(patient_count, 2).tolist()
    conditions = _assign_conditions(profile, patient_count, rng)

    patients = []
    for number, (pair, condition) in enumerate(zip(pairs, conditions, strict=True), start=1):
        birads = dict(zip(SIDES, pair, strict=True))
        side = SIDES[rng.integers(2)]
        birads[side] = {Condition.BIRADS_0: 0, Condition.BIRADS_6: 6}.get(condition, birads[side])
        lesions = {side: Lesion.from_rng(category, rng) for side, category in birads.items()}
        patients.append(
            Patient(f"{name}-{number:04}", BreastAnatomy.from_rng(rng), lesions, condition, side)
        )
    return patients


def _assign_conditions(
    profile: HospitalProfile, patient_count: int, rng: Generator
) -> list[Condition]:
    fractions = {
        Condition.TAGGED_IMPLANTS: profile.implant_fraction,
        Condition.BIRADS_0: BIRADS_0_FRACTION,
        Condition.BIRADS_6: BIRADS_6_FRACTION,
        Condition.CLIPS: profile.clip_fraction,
    }
    conditions = []
    for condition, fraction in fractions.items():
        conditions += [condition] * max(round(fraction * patient_count), 1)
    conditions += [Condition.UNTAGGED_IMPLANTS] * profile.untagged_implant_count
    if patient_count >= MIN_PATIENTS_FOR_BAD_SCANS:
        conditions += [Condition.CUT_OFF, Condition.OVEREXPOSED] * profile.bad_scan_count
    conditions += [Condition.NONE] * patient_count
    return [conditions[index] for index in rng.permutation(patient_count)]
