from typing import Any

from django.template.loader import render_to_string

from federation.accounts.models import User
from federation.hospitals.models import Hospital
from federation.hospitals.services import HOSPITALS_TOPIC
from federation.web.consumers import LiveConsumer
from studies.registry import selectors
from studies.registry.models import ModelVersion
from studies.registry.permissions import access_version
from studies.review.permissions import access_review_queue


class EvaluationsConsumer(LiveConsumer):
    topic = HOSPITALS_TOPIC

    def get_subject(self, user: User, **route: Any) -> ModelVersion:
        return access_version(user, route["pk"])

    def build_snapshot(self, subject: Any, cache: dict[str, Any]) -> dict[str, Any]:
        context = {"evaluations": selectors.get_evaluations(subject)}
        return {"html": render_to_string("registry/model.html#evaluations", context)}


class InferencesConsumer(LiveConsumer):
    topic = HOSPITALS_TOPIC

    def get_subject(self, user: User, **route: Any) -> Hospital:
        return access_review_queue(user, route["pk"])

    def build_snapshot(self, subject: Any, cache: dict[str, Any]) -> dict[str, Any]:
        context = {"inferences": selectors.get_inferences(subject)}
        return {"html": render_to_string("registry/infer.html#inferences", context)}
