from typing import Any

from django.template.loader import render_to_string

from federation.accounts.models import User
from federation.web.consumers import LiveConsumer
from studies.runs.models import Run
from studies.runs.permissions import access_run
from studies.runs.results.curves import get_curve_points
from studies.runs.status import build_status_context

UNCHARTED_SCORES = {"image_count", "f1_macro", "majority_f1_macro", "confusion", "score_histogram"}


class RunConsumer(LiveConsumer):
    """Sends all curve points in the first snapshot, and then only the latest rounds' points."""

    topic = "run.{pk}"

    def get_subject(self, user: User, **route: Any) -> int:
        return access_run(user, route["pk"]).pk

    def build_snapshot(self, subject: Any, cache: dict[str, Any]) -> dict[str, Any]:
        run = Run.objects.select_related("dataset").get(pk=subject)
        points = get_curve_points(run, first_round=cache.get("round_number", 1))
        cache["round_number"] = run.round_number
        return {
            "html": render_to_string("runs/run.html#status", build_status_context(run)),
            "state": run.state,
            "is_active": run.is_active,
            "rounds_completed": run.rounds_completed,
            "points": [
                point.model_dump(exclude_unset=True, exclude={"validation": UNCHARTED_SCORES})
                for point in points
            ],
        }
