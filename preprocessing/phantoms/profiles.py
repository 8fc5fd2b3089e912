"""The three phantom hospitals, which differ in scanner, polarity, artefacts and case mix."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HospitalProfile:
    description: str
    scanner: str
    bits_stored: int
    stored_range: tuple[int, int]  # The minimum and maximum stored values.
    inverted: bool  # MONOCHROME1: air has the higher stored value.
    gamma: float  # The vendor's tone curve; above 1, tissue is darker.
    is_film: bool
    has_burned_in_labels: bool
    # The fraction of breasts in each of BI-RADS 1 to 5.
    class_fractions: tuple[float, float, float, float, float]
    implant_fraction: float  # The fraction of patients whose implants the header declares.
    untagged_implant_count: int  # Patients whose implants are visible only in the pixels.
    clip_fraction: float  # The fraction of patients with surgical clips.
    # The number of patients with a truncated image, and also with an overexposed image.
    bad_scan_count: int


PROFILES: dict[str, HospitalProfile] = {
    "phantom-east": HospitalProfile(
        description="A screening centre with a modern digital unit and clean images.",
        scanner="Phantom Digital 12",
        bits_stored=12,
        stored_range=(0, 4095),
        inverted=False,
        gamma=1.0,
        is_film=False,
        has_burned_in_labels=False,
        class_fractions=(0.36, 0.24, 0.14, 0.12, 0.14),
        implant_fraction=0.05,
        untagged_implant_count=1,
        clip_fraction=0.02,
        bad_scan_count=1,
    ),
    "phantom-north": HospitalProfile(
        description="A cancer centre with reversed polarity, a narrow range and burned-in labels.",
        scanner="Phantom Inverse 14",
        bits_stored=14,
        stored_range=(6000, 11000),
        inverted=True,
        gamma=0.88,
        is_film=False,
        has_burned_in_labels=True,
        class_fractions=(0.26, 0.16, 0.14, 0.20, 0.24),
        implant_fraction=0.03,
        untagged_implant_count=1,
        clip_fraction=0.06,
        bad_scan_count=1,
    ),
    "phantom-west": HospitalProfile(
        description="An archive of scanned film, with fog, bright borders and lead markers.",
        scanner="Phantom Film Digitiser",
        bits_stored=8,
        stored_range=(0, 255),
        inverted=False,
        gamma=1.12,
        is_film=True,
        has_burned_in_labels=True,
        class_fractions=(0.24, 0.34, 0.16, 0.14, 0.12),
        implant_fraction=0.02,
        untagged_implant_count=0,
        clip_fraction=0.03,
        bad_scan_count=0,
    ),
}
