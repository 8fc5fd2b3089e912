from typing import Any

from django.http import HttpResponse
from django.shortcuts import redirect

from federation.web.views import UserRequest
from preprocessing.settings import Settings
from studies.core.models import NORMALISATION_LABELS
from studies.core.permissions import access_study
from studies.core.rendering import render_step
from studies.harmonisation.findings import HarmonisationFinding, Severity
from studies.harmonisation.histograms import (
    HistogramChart,
    build_normalised_histogram_chart,
    build_preprocessed_histogram_chart,
    build_raw_histogram_chart,
)
from studies.harmonisation.hospital_statistics import HospitalStatistics
from studies.harmonisation.report import build_harmonisation_report
from studies.harmonisation.services import set_normalisation
from training.config import NormalisationMethod

METHOD_DESCRIPTIONS = {
    NormalisationMethod.STANDARD: (
        "One scale for all, from the training sets. It keeps the hospitals' gaps."
    ),
    NormalisationMethod.MIN_MAX: (
        "One scale for all, from the training sets' extremes. It keeps the gaps."
    ),
    NormalisationMethod.PER_IMAGE: (
        "Robust to lesions and clips. It gives up how bright a whole breast is."
    ),
}


def show_harmonisation_report(request: UserRequest, pk: int) -> HttpResponse:
    """Render the harmonisation report of study `pk`. On POST, set the study's normalisation."""
    study = access_study(request.user, pk, write=request.method == "POST")
    normalisation = request.POST.get("normalisation", "")
    if normalisation in NORMALISATION_LABELS:
        set_normalisation(study=study, normalisation=normalisation, actor=request.user)
        return redirect(f"{request.path}#normalisation")

    report = build_harmonisation_report(study)
    hospital_filter = request.GET.get("hospital")
    charts = _build_charts(report.hospital_statistics)
    normalisation_options = [
        (method.value, NORMALISATION_LABELS[method], METHOD_DESCRIPTIONS[method], charts[method])
        for method in NormalisationMethod
        if method in charts
    ]
    return render_step(
        request,
        "harmonisation/harmonise.html",
        study,
        "harmonise",
        hospital_statistics=report.hospital_statistics,
        hospital_filter=hospital_filter,
        findings=_group_findings(report.findings, hospital_filter),
        chart_series={name: _serialise_chart(chart) for name, chart in charts.items()},
        normalisation_options=normalisation_options,
        input_size=Settings().size,
    )


def _group_findings(
    findings: list[HarmonisationFinding], hospital_filter: str | None
) -> dict[str, list[HarmonisationFinding]]:
    """Group `findings` by severity, filtered by the hospital id `hospital_filter` if it is set."""
    findings_by_severity: dict[str, list[HarmonisationFinding]] = {
        severity.value: [] for severity in Severity
    }
    for finding in findings:
        if not hospital_filter or str(finding.hospital.pk) == hospital_filter:
            findings_by_severity[finding.severity].append(finding)
    return findings_by_severity


def _build_charts(hospital_statistics: list[HospitalStatistics]) -> dict[str, HistogramChart]:
    """Return the charts of `hospital_statistics` by name; empty if there are no histograms."""
    hospital_histograms = {
        statistics.hospital: statistics.histograms
        for statistics in hospital_statistics
        if statistics.histograms
    }
    if not hospital_histograms:
        return {}
    charts = {
        "raw": build_raw_histogram_chart(hospital_histograms),
        "preprocessed": build_preprocessed_histogram_chart(hospital_histograms),
    }
    for method in NormalisationMethod:
        charts[method.value] = build_normalised_histogram_chart(hospital_histograms, method)
    return charts


def _serialise_chart(chart: HistogramChart) -> list[dict[str, Any]]:
    return [
        {"name": hospital.name, "colour": hospital.colour, "x": chart.bin_centres, "y": histogram}
        for hospital, histogram in chart.histogram_by_hospital.items()
    ]
