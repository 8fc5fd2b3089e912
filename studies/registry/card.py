"""The model card: a model's identity, training data, settings and scores."""

import re

from federation.formats.results import EstimateRecord
from federation.web.template_filters import format_score
from studies.datasets.comparison import describe_dataset_settings
from studies.registry.models import ModelVersion
from studies.registry.selectors import get_evaluations
from studies.runs.results.best_round import get_best_round_warning
from studies.runs.results.notes import format_estimate_note, list_reason_notes
from studies.runs.results.tables import build_engine_metrics_table, list_suppressions
from studies.runs.run_config import format_settings
from studies.runs.selectors import format_dropout, get_dropouts
from training.evaluation.metrics import METRIC_LABELS
from training.outcomes import Outcome


def format_disclaimer(outcome: Outcome) -> str:
    return (
        f"This model predicts {outcome.description}. It is research software, "
        "not a medical device, and must not inform any patient's care. Its scores hold for the "
        "hospitals and scanners named here; evaluate it anywhere else before trusting it there."
    )


def build_card_sections(version: ModelVersion) -> dict[str, dict[str, str]]:
    """Return the labelled values of each section, by the section's title."""
    run, software = version.run, version.software
    trainer, outcome = run.get_trainer(), run.target.outcome
    data_section = {"Dataset's hash": run.dataset.content_hash}
    for participant in run.participants.filter(trains=True).select_related("hospital"):
        counts = participant.counts["train"]
        data_section[f"Trained at {participant.hospital}"] = (
            f"{counts['images']:,} images of {counts['patients']:,} patients"
        )
    for dropout in get_dropouts(run):
        data_section[f"Absence of {dropout.hospital}"] = format_dropout(dropout)
    packages_by_machine = {"The hub": software["hub"], **software["hospitals"]}
    round_row = {"Chosen on validation": f"Round {run.best_round} of {run.rounds_completed}"}
    if warning := get_best_round_warning(run):
        round_row = {"Not validated": warning}
    return {
        "Model": {
            "File's SHA-256": version.sha256,
            trainer.category: trainer.label,
            **round_row,
            f"{outcome.positive_name.capitalize()} from": (
                f"A probability of {run.threshold:.2f} for {outcome.title} "
                f"{outcome.positive_group_name}"
            ),
            "Registered": f"{version.registered_at:%Y-%m-%d}, by {version.registered_by}",
        },
        "Data": data_section | describe_dataset_settings(run.dataset),
        "Settings": format_settings(run),
        "Software": {
            machine: ", ".join(f"{package} {release}" for package, release in packages.items())
            for machine, packages in packages_by_machine.items()
        },
    }


def render_card(version: ModelVersion) -> str:
    """Return the card of `version` as Markdown."""
    blocks = [
        f"# {_escape_markdown(version)}",
        format_disclaimer(version.run.target.outcome),
        "## Scores",
        "On patients who neither trained nor chose it, with 95% intervals from resampling them.",
        _render_scores(version),
    ]
    summaries = version.run.result.parsed_details.hospitals
    engine_table = build_engine_metrics_table(
        {name: summary.metrics for name, summary in summaries.items()}
    )
    if engine_table["rows"]:
        rows = [[name, *map(format_score, values)] for name, values in engine_table["rows"]]
        header = ["Metric", *engine_table["hospitals"]]
        blocks += ["## The engine's own metrics", _render_table(header, rows)]
    for title, section in build_card_sections(version).items():
        blocks += [f"## {title}", _render_table(["", ""], [list(row) for row in section.items()])]
    return "\n\n".join(blocks) + "\n"


def _render_scores(version: ModelVersion) -> str:
    details = version.run.result.parsed_details
    columns = [("Mean of the hospitals that train", details.mean)]
    for name, summary in details.hospitals.items():
        suffix = ", test-only" if summary.test_only else ""
        columns.append((f"{name}, {summary.patient_count} patients{suffix}", summary.estimates))
    notes = list_suppressions(details)
    for model_job in get_evaluations(version):
        if (evaluation := model_job.evaluation) and not model_job.is_refused:
            heading = f"{model_job.hospital}, {evaluation.patient_count} patients, later"
            columns.append((heading, evaluation.estimates))
            if model_job.suppression_note:
                notes.append(f"Later, {model_job.suppression_note}")
    rows = [
        [label, *(_format_estimate(estimates[metric]) for _, estimates in columns)]
        for metric, label in METRIC_LABELS.items()
    ]
    notes += list_reason_notes(item for _, estimates in columns for item in estimates.values())
    table = _render_table(["Figure", *(heading for heading, _ in columns)], rows)
    return "\n\n".join([table, *map(_escape_markdown, notes)])


def _format_estimate(estimate: EstimateRecord) -> str:
    return f"{format_score(estimate.value)} ({format_estimate_note(estimate)})"


def _render_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(map(_escape_markdown, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _escape_markdown(value: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&#])", r"\\\1", " ".join(str(value).split()))
