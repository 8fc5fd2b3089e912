"""Group the runs of an experiment into arms, and pair the arms for comparison."""

from itertools import combinations

from studies.experiments.models import Experiment
from studies.runs.models import Mode, Run
from studies.runs.results.comparison import Arm, prefetch_for_comparison


def get_arms(experiment: Experiment) -> list[Arm]:
    runs = prefetch_for_comparison(Run.objects.filter(entry__experiment=experiment))
    arms: dict[tuple[str, str], Arm] = {}
    for run in runs.select_related("entry").order_by("pk"):
        group, name = run.entry.group, run.entry.arm
        arms.setdefault((group, name), Arm(name, [], group)).runs.append(run)
    return list(arms.values())


def get_centralised_baselines(arms: list[Arm]) -> list[Arm | None]:
    """Return the centralised arm of the group of each of `arms`; None for a centralised arm."""
    baseline_by_group = {arm.group: arm for arm in arms if arm.runs[0].mode == Mode.CENTRALISED}
    baselines = []
    for arm in arms:
        baseline = baseline_by_group.get(arm.group)
        baselines.append(None if baseline is arm else baseline)
    return baselines


def pair_arms_by_name(arms: list[Arm]) -> list[tuple[Arm, Arm]]:
    """Pair each of `arms` in the first group with the arm of the same name in the second."""
    return [(first, second) for first, second in combinations(arms, 2) if first.name == second.name]
