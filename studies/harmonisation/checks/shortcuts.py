"""Detect hospitals and scanners that correlate with the label and so enable shortcut learning."""

import math
from collections.abc import Iterator
from urllib.parse import urlencode

from django.utils.text import capfirst

from studies.catalog.models import format_scanner_name
from studies.harmonisation.findings import HarmonisationFinding, Severity
from studies.harmonisation.hospital_statistics import HospitalStatistics
from studies.harmonisation.image_statistics import Prevalence
from training.outcomes import Outcome

MIN_PREVALENCE_DIFFERENCE = 0.15
CRITICAL_Z_SCORE = 2.58  # Two-sided p = 0.01.


def check_hospital_shortcuts(
    hospital_statistics: list[HospitalStatistics],
) -> Iterator[HarmonisationFinding]:
    """Compare the prevalence of each of `hospital_statistics` with the pooled remainder."""
    for statistics in hospital_statistics:
        prevalence = statistics.prevalence
        baseline = _pool_prevalences(
            [other.prevalence for other in hospital_statistics if other is not statistics]
        )
        if not _is_significantly_different(prevalence, baseline):
            continue
        direction = "more" if prevalence.fraction > baseline.fraction else "fewer"
        yield HarmonisationFinding(
            code="class_balance",
            severity=Severity.NOTE,
            hospital=statistics.hospital,
            title=f"{statistics.hospital} has {direction} {statistics.outcome.positive_name} "
            "cases than the others",
            evidence=f"{_format_prevalence(prevalence, statistics.outcome)}, against "
            f"{baseline.fraction:.0%}.",
            advice="Recognising the hospital predicts the label, so read each hospital's own "
            "scores.",
        )


def check_scanner_shortcuts(
    hospital_statistics: list[HospitalStatistics],
) -> Iterator[HarmonisationFinding]:
    """Compare the prevalence between the scanners of each of `hospital_statistics`.

    A hospital's only scanner is compared with the other scanner models in the whole study.
    """
    unknown_scanner = format_scanner_name("", "")
    for statistics in hospital_statistics:
        if len(statistics.prevalence_by_scanner) > 1:
            severity, scope, baseline_hospitals = Severity.ACTION_REQUIRED, "hospital", [statistics]
        else:
            severity, scope, baseline_hospitals = Severity.NOTE, "study", hospital_statistics
        for scanner, prevalence in statistics.prevalence_by_scanner.items():
            baseline = _pool_other_scanners(baseline_hospitals, scanner)
            if scanner == unknown_scanner or not _is_significantly_different(prevalence, baseline):
                continue
            yield HarmonisationFinding(
                code="scanner",
                severity=severity,
                hospital=statistics.hospital,
                title=f"The scanner {scanner} at {statistics.hospital} predicts the label",
                evidence=f"{_format_prevalence(prevalence, statistics.outcome)}, against "
                f"{baseline.fraction:.0%} of the {scope}'s other scanners'.",
                advice="A model can score well by recognising it. Exclude its images, or add "
                "ordinary cases from it.",
                gallery_query=urlencode({"scanner": scanner}),
            )


def _format_prevalence(prevalence: Prevalence, outcome: Outcome) -> str:
    class_names = " or ".join(outcome.positive_classes)
    return f"{capfirst(outcome.title)} {class_names}: {prevalence.fraction:.0%} of its images"


def _pool_other_scanners(
    hospital_statistics: list[HospitalStatistics], excluded_scanner: str
) -> Prevalence:
    return _pool_prevalences(
        [
            prevalence
            for statistics in hospital_statistics
            for scanner, prevalence in statistics.prevalence_by_scanner.items()
            if scanner != excluded_scanner
        ]
    )


def _pool_prevalences(prevalences: list[Prevalence]) -> Prevalence:
    return Prevalence(
        image_count=sum(prevalence.image_count for prevalence in prevalences),
        positive_count=sum(prevalence.positive_count for prevalence in prevalences),
        patient_count=sum(prevalence.patient_count for prevalence in prevalences),
    )


def _is_significantly_different(prevalence: Prevalence, baseline: Prevalence) -> bool:
    """Apply a two-proportion z-test to `prevalence` and `baseline`, with a minimum effect size."""
    if not baseline.image_count:
        return False
    difference = abs(prevalence.fraction - baseline.fraction)
    if difference < MIN_PREVALENCE_DIFFERENCE:
        return False
    pooled_fraction = _pool_prevalences([prevalence, baseline]).fraction
    inverse_sample_size = 1 / prevalence.patient_count + 1 / baseline.patient_count
    standard_error = math.sqrt(pooled_fraction * (1 - pooled_fraction) * inverse_sample_size)
    return difference > CRITICAL_Z_SCORE * standard_error
