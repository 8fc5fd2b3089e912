"""The live status of a run, which both its page and its websocket render."""

from typing import Any

from studies.runs import selectors
from studies.runs.models import Run
from studies.runs.results.curves import get_curve_points
from studies.runs.results.tables import build_engine_metrics_table
from studies.runs.results.training_warnings import get_training_warnings


def build_status_context(run: Run) -> dict[str, Any]:
    """Return the context of the partial `runs/run.html#status`."""
    progress = selectors.get_hospital_progress(run)
    has_engine_metrics = run.is_active and run.get_trainer().has_own_metrics
    return {
        "run": run,
        "hospital_progress": progress,
        "remaining_seconds": selectors.estimate_remaining_seconds(run, progress),
        "dropouts": [selectors.format_dropout(item) for item in selectors.get_dropouts(run)],
        "training_warnings": get_training_warnings(run),
        "engine_metrics": _get_latest_engine_metrics(run) if has_engine_metrics else None,
    }


def _get_latest_engine_metrics(run: Run) -> dict[str, Any]:
    # The previous round supplies the metrics of hospitals that have not finished this one.
    points = get_curve_points(run, first_round=run.round_number - 1)
    return build_engine_metrics_table(
        {point.hospital: point.metrics for point in points if point.metrics}
    )
