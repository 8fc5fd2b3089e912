from typing import Any

from django.template.loader import render_to_string

from federation.accounts.models import User
from federation.hospitals.models import Hospital
from federation.hospitals.permissions import access_hospital
from federation.hospitals.services import HOSPITALS_TOPIC
from federation.web.consumers import LiveConsumer
from studies.catalog.selectors import get_hospital_overview
from studies.catalog.views import build_hospital_list_context


class HospitalListConsumer(LiveConsumer):
    topic = HOSPITALS_TOPIC

    def get_subject(self, user: User, **route: Any) -> tuple[User, bool]:
        return user, user.can_coordinate

    def build_snapshot(self, subject: Any, cache: dict[str, Any]) -> dict[str, Any]:
        user, _ = subject
        context = build_hospital_list_context(user)
        return {"html": render_to_string("catalog/hospitals.html#hospitals", context)}


class HospitalConsumer(LiveConsumer):
    topic = HOSPITALS_TOPIC

    def get_subject(self, user: User, **route: Any) -> Hospital:
        return access_hospital(user, route["pk"])

    def build_snapshot(self, subject: Any, cache: dict[str, Any]) -> dict[str, Any]:
        context = {"overview": get_hospital_overview(subject)}
        return {"html": render_to_string("catalog/hospital.html#overview", context)}
