from typing import Any
from urllib.parse import parse_qsl

from django.template.loader import render_to_string

from federation.accounts.models import User
from federation.web.consumers import LiveConsumer
from studies.experiments.models import Experiment
from studies.experiments.permissions import access_experiment
from studies.experiments.selectors import build_experiment_context


class ExperimentConsumer(LiveConsumer):
    topic = "experiment.{pk}"

    def get_subject(self, user: User, **route: Any) -> Experiment:
        return access_experiment(user, route["pk"])

    def build_snapshot(self, subject: Any, cache: dict[str, Any]) -> dict[str, Any]:
        query = dict(parse_qsl(self.scope["query_string"].decode("latin-1")))
        context = build_experiment_context(subject, query)
        return {
            "html": render_to_string("experiments/experiment.html#results", context),
            "lines": context["table"]["series"],
            "is_active": context["ended_count"] < context["run_count"],
        }
