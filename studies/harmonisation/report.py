"""The harmonisation report of a study, which the page and the REST API both render."""

from dataclasses import dataclass

from studies.core.models import Study
from studies.curation.selection import Selection
from studies.harmonisation.checks.differences import check_hospital_differences
from studies.harmonisation.checks.image_quality import check_image_quality
from studies.harmonisation.checks.sample_size import check_test_set_size
from studies.harmonisation.checks.shortcuts import check_hospital_shortcuts, check_scanner_shortcuts
from studies.harmonisation.checks.storage_format import check_storage_format
from studies.harmonisation.findings import HarmonisationFinding, Severity
from studies.harmonisation.hospital_statistics import HospitalStatistics, get_hospital_statistics


@dataclass(frozen=True)
class HarmonisationReport:
    normalisation: str
    hospital_statistics: list[HospitalStatistics]
    findings: list[HarmonisationFinding]


def build_harmonisation_report(study: Study) -> HarmonisationReport:
    """Run every check on `study`. Findings are sorted with the most severe first."""
    selection = Selection(study)
    hospital_statistics = get_hospital_statistics(selection)
    findings = [
        *check_hospital_differences(hospital_statistics, study.normalisation),
        *check_hospital_shortcuts(hospital_statistics),
        *check_scanner_shortcuts(hospital_statistics),
        *check_image_quality(selection),
    ]
    for statistics in hospital_statistics:
        findings.extend(check_storage_format(statistics))
    for statistics in hospital_statistics:
        findings.extend(check_test_set_size(statistics))
    findings.sort(key=lambda finding: list(Severity).index(finding.severity))
    return HarmonisationReport(study.normalisation, hospital_statistics, findings)
