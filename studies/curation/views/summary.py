"""Views that edit a study's rules, and show and download the resulting counts."""

from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.template.loader import render_to_string

from federation.web.downloads import build_attachment_response, build_csv_response
from federation.web.views import UserRequest
from studies.core.models import Study
from studies.core.permissions import access_study
from studies.core.rendering import render_step
from studies.curation.flow_diagram import build_flow_diagram
from studies.curation.forms import RulesForm
from studies.curation.rules import get_study_rules, update_rules
from studies.curation.selection import Selection
from studies.curation.tables import build_flow_table, build_label_table, count_included_by_label


def show_summary(request: UserRequest, pk: int) -> HttpResponse:
    """Show the rules and counts of study `pk`. A POST saves the rules.

    An htmx request receives only the counts partial.
    """
    study = access_study(request.user, pk, write=request.method == "POST")
    form = RulesForm(request.POST or None, instance=get_study_rules(study), outcome=study.outcome)
    previous_count = None
    if form.is_valid():
        previous_count = sum(counts.included_count for counts in Selection(study).hospital_counts)
        update_rules(study=study, actor=request.user, **form.cleaned_data)
    context = _build_counts_context(study)
    context["form"] = form
    if previous_count is not None:
        context["count_change"] = f"{context['included_count'] - previous_count:+,}"
    if request.headers.get("HX-Request"):
        return render(request, "curation/summary.html#effect", context | {"study": study})
    unaccepted = study.participations.filter(accepted_at=None)
    context["pending_hospitals"] = unaccepted.values_list("hospital__name", flat=True)
    return render_step(request, "curation/summary.html", study, "curate", **context)


def download_flow_svg(request: UserRequest, pk: int) -> HttpResponse:
    study = access_study(request.user, pk)
    diagram = build_flow_diagram(Selection(study).hospital_counts, study.outcome)
    body = render_to_string("curation/flow.svg", {"diagram": diagram})
    return build_attachment_response(
        body,
        content_type="image/svg+xml",
        filename=f"study-{pk}-flow.svg",
        subject=study,
        actor=request.user,
    )


def download_flow_csv(request: UserRequest, pk: int) -> HttpResponse:
    study = access_study(request.user, pk)
    rows = build_flow_table(Selection(study).hospital_counts, study.outcome)
    return build_csv_response(
        rows, filename=f"study-{pk}-flow.csv", subject=study, actor=request.user
    )


def download_label_csv(request: UserRequest, pk: int, outcome: str) -> HttpResponse:
    study = access_study(request.user, pk)
    if outcome != study.outcome_name:
        raise Http404
    rows = build_label_table(Selection(study).hospital_counts, study.outcome)
    return build_csv_response(
        rows, filename=f"study-{pk}-{outcome}.csv", subject=study, actor=request.user
    )


def _build_counts_context(study: Study) -> dict[str, Any]:
    hospital_counts = Selection(study).hospital_counts
    return {
        "total_count": sum(counts.image_count for counts in hospital_counts),
        "included_count": sum(counts.included_count for counts in hospital_counts),
        "diagram": build_flow_diagram(hospital_counts, study.outcome),
        "classes": study.outcome.classes,
        "hospital_rows": [
            (counts, [counts.included_by_label[label] for label in study.outcome.labels])
            for counts in hospital_counts
        ],
        "label_totals": count_included_by_label(hospital_counts, study.outcome),
    }
