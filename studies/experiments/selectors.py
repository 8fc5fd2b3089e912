from typing import Any

from studies.experiments.arms import get_arms, get_centralised_baselines, pair_arms_by_name
from studies.experiments.models import Experiment
from studies.runs.results import comparison


def build_experiment_context(experiment: Experiment, query: Any) -> dict[str, Any]:
    """Return the context of `experiments/experiment.html`, for the metric that `query` selects."""
    arms, metric = get_arms(experiment), comparison.parse_metric(query, default="f1_weighted")
    runs = [run for arm in arms for run in arm.runs]
    table = comparison.build_table(arms, get_centralised_baselines(arms), metric)
    curation_gaps = []
    for curated_arm, raw_arm in pair_arms_by_name(arms):
        if curated_arm.is_complete and raw_arm.is_complete:
            cells = [
                (curated_arm.compute_gap(raw_arm, column.key, metric), column)
                for column in table["columns"]
            ]
            curation_gaps.append((curated_arm, cells))
    return {
        "experiment": experiment,
        "table": table,
        "curation_gaps": curation_gaps,
        "run_count": len(runs),
        "ended_count": len([run for run in runs if not run.is_active]),
    }
