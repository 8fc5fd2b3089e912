"""Detect test sets that have too few patients or classes for reliable metrics."""

from collections.abc import Iterator

from django.utils.text import capfirst

from studies.harmonisation.findings import HarmonisationFinding, Severity, format_list
from studies.harmonisation.hospital_statistics import HospitalStatistics

MIN_TEST_PATIENTS = 20


def check_test_set_size(statistics: HospitalStatistics) -> Iterator[HarmonisationFinding]:
    hospital, outcome = statistics.hospital, statistics.outcome
    if statistics.test_only:
        advice = "Add patients"
    else:
        advice = "Cross-validate, or freeze with a larger test share"
    patient_count = statistics.test_split_counts["patients"]
    if patient_count < MIN_TEST_PATIENTS:
        yield HarmonisationFinding(
            code="few_patients",
            severity=Severity.ACTION_REQUIRED,
            hospital=hospital,
            title=f"The test set of {hospital} has too few patients to trust",
            evidence=f"It would have {patient_count}, so one patient is "
            f"{1 / max(patient_count, 1):.0%} of a score.",
            advice=f"{advice}. Aim for at least {MIN_TEST_PATIENTS}.",
        )
    count_by_label = statistics.test_split_counts[outcome.name]
    missing_classes = [
        outcome.get_class_name(label) for label in outcome.labels if not count_by_label[str(label)]
    ]
    if missing_classes:
        verb = "is" if len(missing_classes) == 1 else "are"
        yield HarmonisationFinding(
            code="missing_class",
            severity=Severity.ACTION_REQUIRED,
            hospital=hospital,
            title=f"{capfirst(outcome.title)} {format_list(missing_classes)} {verb} missing from "
            f"the test set of {hospital}",
            evidence="Its scores will say nothing of a class that it lacks.",
            advice=f"{advice}.",
        )
