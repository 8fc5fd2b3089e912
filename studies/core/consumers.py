from typing import Any

from django.template.loader import render_to_string

from federation.accounts.models import User
from federation.hospitals.services import HOSPITALS_TOPIC
from federation.web.consumers import LiveConsumer
from studies.core.models import Study
from studies.core.permissions import access_study
from studies.core.selectors import get_participation_overviews


class StudyConsumer(LiveConsumer):
    topic = HOSPITALS_TOPIC

    def get_subject(self, user: User, **route: Any) -> Study:
        return access_study(user, route["pk"])

    def build_snapshot(self, subject: Any, cache: dict[str, Any]) -> dict[str, Any]:
        context = {"rows": get_participation_overviews(subject)}
        return {"html": render_to_string("core/study.html#hospitals", context)}
