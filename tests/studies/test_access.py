"""Access control of every route for every role. A route that is not listed here fails a test."""

import csv
import json
import re

import httpx2
import pytest
from django.conf import settings
from django.test import Client
from django.urls import get_resolver
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from federation.accounts.invitations import create_invitation
from federation.accounts.models import User
from federation.audit.models import AuditRecord
from federation.hospitals.members import appoint_member
from federation.hospitals.models import Hospital
from federation.hub.asgi import websocket_patterns
from federation.jobs.models import Job
from studies.catalog.models import Image
from studies.curation.decisions import record_decision
from studies.registry.models import ModelVersion
from studies.registry.services import register_model, request_evaluation
from studies.runs.models import Run

EVERYONE = {
    "coordinator",
    "other_coordinator",
    "viewer",
    "steward",
    "clinician",
    "non_member",
    "administrator",
}
COORDINATORS = {"coordinator", "other_coordinator", "administrator"}
ADMINISTRATOR = {"administrator"}
MANAGERS = {"coordinator", "administrator"}
OWNER = {"coordinator"}
MEMBERS = {"coordinator", "viewer"}
HOSPITAL_READERS = {*COORDINATORS, "steward", "clinician"}
STEWARD = {"steward"}
CLINICIAN = {"clinician"}

PUBLIC_ROUTES = {
    "api/v1/schema/",
    "invitations/<token>/",
    "sign-in/",
    "sign-out/",
    "account/inactive/",
    "account/reset/",
    "account/reset/sent/",
    "account/reset/done/",
    r"^account/reset/(?P<uidb36>[0-9A-Za-z]+)-(?P<key>.+)/$",
    "account/two-factor/authenticate/",
    "oidc/cancelled/",
    "oidc/error/",
    "oidc/sign-up/",
    "oidc/<provider_id>/",
    "oidc/<provider_id>/callback/",
}
ACCOUNT_ROUTES = {
    "api-tokens/<key>/revoke/",
    "account/email/",
    "account/reauthenticate/",
    "oidc/",
    "account/password/",
    "account/password/set/",
    "account/two-factor/",
    "account/two-factor/reauthenticate/",
    "account/two-factor/totp/activate/",
    "account/two-factor/totp/deactivate/",
    "account/two-factor/recovery-codes/",
    "account/two-factor/recovery-codes/generate/",
    "account/two-factor/recovery-codes/download/",
}
# The users who may request each route.
ROUTES = {
    "GET ": EVERYONE,
    "GET api-tokens/": EVERYONE,
    "GET hospitals/": EVERYONE,
    "GET hospitals/new/": COORDINATORS,
    "GET hospitals/<pk>/": HOSPITAL_READERS,
    "POST hospitals/<pk>/index/": HOSPITAL_READERS,
    "POST hospitals/<pk>/token/": MANAGERS,
    "POST hospitals/<hospital>/studies/<study>/accept/": STEWARD,
    "GET studies/new/": COORDINATORS,
    "GET studies/<pk>/": MEMBERS,
    "GET studies/<pk>/hospitals/": OWNER,
    "GET studies/<pk>/curate/": MEMBERS,
    "GET studies/<pk>/images/": MEMBERS,
    "GET studies/<pk>/images/previews/": MEMBERS,
    "POST studies/<pk>/curate/": OWNER,
    "GET studies/<pk>/curate/flow.svg": MEMBERS,
    "GET studies/<pk>/curate/flow.csv": MEMBERS,
    "GET studies/<pk>/curate/<outcome>.csv": MEMBERS,
    "POST studies/<pk>/images/decide/": OWNER,
    "GET studies/<pk>/images/<image>/": MEMBERS,
    "GET studies/<pk>/images/<image>/closeup/": MEMBERS,
    "POST decisions/<pk>/undo/": OWNER,
    "GET studies/<pk>/review/": MEMBERS,
    "GET hospitals/<pk>/review/": CLINICIAN,
    "GET hospitals/<pk>/decisions/": CLINICIAN,
    "GET images/<pk>/case/": CLINICIAN,
    "GET images/<pk>/view/": CLINICIAN,
    "GET hospitals/<pk>/members/": STEWARD,
    "POST hospitals/<pk>/members/": STEWARD,
    "GET hospitals/<pk>/departures/": STEWARD,
    "GET hospitals/<pk>/records.csv": STEWARD,
    "GET api/v1/hospitals/<pk>/departures/": STEWARD,
    "GET api/v1/hospitals/<pk>/invitations/": STEWARD,
    "POST api/v1/hospitals/<pk>/invitations/": STEWARD,
    "GET api/v1/docs/": EVERYONE,
    "GET api/v1/studies/<pk>/review/": MEMBERS,
    "GET account/": EVERYONE,
    "GET audit/": EVERYONE,
    "GET api/v1/audit/": EVERYONE,
    "GET people/": ADMINISTRATOR,
    "POST people/<pk>/switch/": ADMINISTRATOR,
    "POST invitations/<pk>/withdraw/": OWNER,
    "DELETE api/v1/invitations/<pk>/": OWNER,
    "GET studies/<pk>/members/": MEMBERS,
    "POST studies/<pk>/members/": OWNER,
    "POST studies/<pk>/members/<member>/": OWNER,
    "GET api/v1/studies/<pk>/members/": MEMBERS,
    "PUT api/v1/studies/<pk>/members/<member>/": OWNER,
    "DELETE api/v1/studies/<pk>/members/<member>/": OWNER,
    "GET api/v1/studies/<pk>/invitations/": OWNER,
    "POST api/v1/studies/<pk>/invitations/": OWNER,
    "POST runs/<pk>/pause/": OWNER,
    "POST runs/<pk>/resume/": OWNER,
    "GET runs/<pk>/waiting/": OWNER,
    "POST api/v1/runs/<pk>/pause/": OWNER,
    "POST api/v1/runs/<pk>/resume/": OWNER,
    "PUT api/v1/runs/<pk>/waiting/": OWNER,
    "GET studies/<pk>/harmonise/": MEMBERS,
    "POST studies/<pk>/harmonise/": OWNER,
    "GET datasets/<pk>/since/<other>/": MEMBERS,
    "GET api/v1/datasets/<pk>/since/<other>/": MEMBERS,
    "GET api/v1/studies/<pk>/rules/": MEMBERS,
    "PATCH api/v1/studies/<pk>/rules/": OWNER,
    "GET api/v1/studies/<pk>/decisions/": MEMBERS,
    "POST api/v1/studies/<pk>/decisions/": OWNER,
    "POST api/v1/decisions/<pk>/undo/": OWNER,
    "POST api/v1/hospitals/<pk>/claims/": CLINICIAN,
    "PUT api/v1/hospitals/<pk>/claims/": CLINICIAN,
    "POST api/v1/images/<pk>/review/": CLINICIAN,
    "GET api/v1/images/<pk>/label/": CLINICIAN,
    "POST api/v1/images/<pk>/label/": CLINICIAN,
    "POST api/v1/images/<pk>/birads/": CLINICIAN,
    "GET api/v1/studies/<pk>/harmonisation/": MEMBERS,
    "PUT api/v1/studies/<pk>/harmonisation/": OWNER,
    "GET studies/<pk>/freeze/": MEMBERS,
    "POST studies/<pk>/freeze/": OWNER,
    "GET studies/<pk>/runs/": MEMBERS,
    "GET datasets/<pk>/": MEMBERS,
    "GET datasets/<pk>/launch/": OWNER,
    "GET runs/<pk>/": MEMBERS,
    "GET runs/<pk>/model/": MEMBERS,
    "POST runs/<pk>/cancel/": OWNER,
    "GET studies/<pk>/compare/": MEMBERS,
    "GET runs/<pk>/curves.csv": MEMBERS,
    "GET runs/<pk>/results.csv": MEMBERS,
    "GET api/v1/runs/<pk>/results/": MEMBERS,
    "GET api/v1/studies/<pk>/comparison/": MEMBERS,
    "GET datasets/<pk>/experiment/": OWNER,
    "GET datasets/<pk>/cross-validation/": OWNER,
    "GET experiments/<pk>/": MEMBERS,
    "POST experiments/<pk>/cancel/": OWNER,
    "GET api/v1/studies/<pk>/experiments/": MEMBERS,
    "POST api/v1/datasets/<pk>/experiment/": OWNER,
    "POST api/v1/datasets/<pk>/cross-validation/": OWNER,
    "GET api/v1/experiments/<pk>/": MEMBERS,
    "POST api/v1/experiments/<pk>/cancel/": OWNER,
    "GET studies/<pk>/models/": MEMBERS,
    "POST runs/<pk>/register/": OWNER,
    "GET models/<pk>/": MEMBERS,
    "POST models/<pk>/": OWNER,
    "GET models/<pk>/as/<form>/": MEMBERS,
    "GET hospitals/<pk>/inferences/": CLINICIAN,
    "GET inferences/<pk>/answers.csv": CLINICIAN,
    "GET api/v1/studies/<pk>/models/": MEMBERS,
    "POST api/v1/runs/<pk>/register/": OWNER,
    "GET api/v1/models/<pk>/": MEMBERS,
    "GET api/v1/models/<pk>/as/<form>/": MEMBERS,
    "GET api/v1/models/<pk>/evaluations/": MEMBERS,
    "POST api/v1/models/<pk>/evaluations/": OWNER,
    "GET api/v1/hospitals/<pk>/inferences/": CLINICIAN,
    "POST api/v1/hospitals/<pk>/inferences/": CLINICIAN,
    "GET api/v1/inferences/<pk>/": CLINICIAN,
    "GET api/v1/hospitals/": EVERYONE,
    "POST api/v1/hospitals/": COORDINATORS,
    "GET api/v1/hospitals/<pk>/": HOSPITAL_READERS,
    "GET api/v1/hospitals/<pk>/inventory/": HOSPITAL_READERS,
    "POST api/v1/hospitals/<pk>/inventory/": HOSPITAL_READERS,
    "POST api/v1/hospitals/<pk>/token/": MANAGERS,
    "GET api/v1/hospitals/<pk>/studies/": STEWARD,
    "POST api/v1/hospitals/<hospital>/studies/<study>/accept/": STEWARD,
    "GET api/v1/studies/": EVERYONE,
    "POST api/v1/studies/": COORDINATORS,
    "GET api/v1/studies/<pk>/": MEMBERS,
    "PUT api/v1/studies/<pk>/hospitals/": OWNER,
    "GET api/v1/studies/<pk>/curation/": MEMBERS,
    "GET api/v1/studies/<pk>/images/": MEMBERS,
    "POST api/v1/studies/<pk>/previews/": MEMBERS,
    "GET api/v1/studies/<pk>/datasets/": MEMBERS,
    "POST api/v1/studies/<pk>/datasets/": OWNER,
    "GET api/v1/studies/<pk>/runs/": MEMBERS,
    "GET api/v1/datasets/<pk>/": MEMBERS,
    "GET api/v1/datasets/<pk>/readiness/": MEMBERS,
    "POST api/v1/datasets/<pk>/runs/": OWNER,
    "GET api/v1/runs/<pk>/": MEMBERS,
    "GET api/v1/runs/<pk>/curves/": MEMBERS,
    "GET api/v1/runs/<pk>/model/": MEMBERS,
    "POST api/v1/runs/<pk>/cancel/": OWNER,
    "POST hospitals/<pk>/members/<member>/dismiss/": STEWARD,
    "POST hospitals/<hospital>/studies/<study>/leave/": STEWARD,
    "POST api/v1/hospitals/<hospital>/studies/<study>/leave/": STEWARD,
    "POST hospitals/<pk>/revoke/": MANAGERS,
    "POST api/v1/hospitals/<pk>/revoke/": MANAGERS,
}
WEBSOCKET_ROUTES = {
    "live/hospitals/": EVERYONE,
    "live/hospitals/<pk>/": HOSPITAL_READERS,
    "live/studies/<pk>/": MEMBERS,
    "live/runs/<pk>/": MEMBERS,
    "live/experiments/<pk>/": MEMBERS,
    "live/models/<pk>/": MEMBERS,
    "live/hospitals/<pk>/inferences/": CLINICIAN,
}
# These pages return CSV when the query string contains `csv`.
CSV_EXPORT_ROUTES = ("audit/", "departures/", "compare/", "experiments/<pk>/")
# Both a spreadsheet formula injection and an HTML injection.
FORMULA = "=cmd|<img src=x onerror=alert(1)>;@SUM(1)"


def iterate_routes(url_patterns, prefix=""):
    """Yield `(route, view)` for each of `url_patterns`, recursively, without path converters."""
    for url_pattern in url_patterns:
        route = prefix + re.sub(r"<\w+:", "<", str(url_pattern.pattern))
        if hasattr(url_pattern, "url_patterns"):
            yield from iterate_routes(url_pattern.url_patterns, route)
        else:
            yield route, url_pattern.callback


@pytest.fixture
def build_path(federation, users):
    """Create one object of each type, and return a function that fills a route with their ids."""
    east = federation.add_hospital(previews="off")
    run = federation.complete_run(federation.launch_run(east, rounds=1))
    version = register_model(run=run, name="Pilot", actor=users.coordinator)
    experiment = run.dataset.study.experiments.create(title="Trial", launched_by=users.coordinator)
    experiment.entries.create(run=run, group="Group", arm="Arm")
    evaluation = request_evaluation(
        version=version, hospital=east.hospital, actor=users.coordinator
    )
    Job.objects.filter(model_job=evaluation).update(kind="infer")
    appoint_member(hospital=east.hospital, user=users.steward, role="steward")
    appoint_member(hospital=east.hospital, user=users.clinician, role="clinician")
    image = east.hospital.images.filter(position=0)
    decision = record_decision(
        images=image,
        study=run.dataset.study,
        actor=users.coordinator,
        action="review",
        reason="other",
    )
    ids = {
        "hospitals": east.hospital.pk,
        "studies": run.dataset.study_id,
        "datasets": run.dataset_id,
        "runs": run.pk,
        "experiments": experiment.pk,
        "models": version.pk,
        "as": "card",
        "curate": "birads",
        "inferences": evaluation.pk,
        "since": run.dataset_id,
        "images": image.get().pk,
        "decisions": decision.pk,
        "people": User.objects.create_user("unused").pk,
    }

    def fill_route(route):
        """Return the path for `route`, with ids whose modification affects no later route."""
        study = run.dataset.study
        memberships = (
            users.steward.hospital_roles if "hospitals" in route else users.coordinator.study_roles
        )
        route_ids = ids | {"members": memberships.get().pk}
        if "invitations/<" in route:
            route_ids["invitations"] = create_invitation(
                invitation_type="study.viewer", subject=study, actor=None
            ).id
        return "/" + re.sub(
            r"(\w+)/<\w+>", lambda match: f"{match[1]}/{route_ids[match[1]]}", route
        )

    return fill_route


@pytest.fixture
def clients(users):
    users.administrator = User.objects.create_superuser("administrator")
    client_by_name = {name: Client() for name in [*EVERYONE, "anonymous"]}
    for name in EVERYONE:
        client_by_name[name].force_login(getattr(users, name))
    return client_by_name


def open_websocket(path, client, origin=settings.HUB.url):
    session_cookie = client.cookies.get("sessionid")
    headers = {"Cookie": f"sessionid={session_cookie.value}"} if session_cookie else {}
    url = settings.HUB.url.replace("http", "ws") + path
    return connect(url, origin=origin, additional_headers=headers, proxy=None)


def test_every_route_and_rest_method_is_listed():
    view_by_route = dict(iterate_routes(get_resolver().url_patterns))
    protected_routes = {request_line.partition(" ")[2] for request_line in ROUTES}
    assert set(view_by_route) == protected_routes | PUBLIC_ROUTES | ACCOUNT_ROUTES
    rest_request_lines = {
        f"{method} {route}"
        for route, view in view_by_route.items()
        if hasattr(view, "cls") and route not in PUBLIC_ROUTES
        for method in ("GET", "POST", "PUT", "PATCH", "DELETE")
        if hasattr(view.cls, method.lower())
    }
    assert rest_request_lines <= set(ROUTES)
    assert set(dict(iterate_routes(websocket_patterns))) == set(WEBSOCKET_ROUTES)


def test_account_pages_require_authentication(users, client):
    for route in ACCOUNT_ROUTES:
        assert client.get(f"/{route.replace('<key>', 'k')}").url.startswith("/sign-in/"), route


def test_each_route_authorises_exactly_the_expected_users(build_path, clients):
    def is_authorised(client, request_line):
        method, route = request_line.split(" ")
        response = client.generic(method, build_path(route), "{}", "application/json")
        is_sign_in_redirect = response.get("Location", "").startswith("/sign-in/")
        return not is_sign_in_redirect and response.status_code not in (401, 403, 404, 405)

    authorised_names = {
        request_line: {
            name for name, client in clients.items() if is_authorised(client, request_line)
        }
        for request_line in ROUTES
    }
    assert authorised_names == ROUTES


def test_non_members_get_404_and_read_only_members_get_403(build_path, clients):
    cancel_path = build_path("api/v1/runs/<pk>/cancel/")
    assert clients["other_coordinator"].post(cancel_path).status_code == 404
    assert clients["viewer"].post(cancel_path).status_code == 403


def test_list_endpoints_omit_inaccessible_objects(build_path, clients):
    assert clients["other_coordinator"].get("/api/v1/studies/").json()["count"] == 0
    assert clients["non_member"].get("/api/v1/hospitals/").json()["count"] == 0


def test_each_websocket_authorises_exactly_the_expected_users(build_path, clients):
    def is_authorised(client, route):
        try:
            with open_websocket(build_path(route), client) as websocket:
                return "html" in json.loads(websocket.recv(10))
        except InvalidStatus:
            return False

    authorised_names = {
        route: {name for name, client in clients.items() if is_authorised(client, route)}
        for route in WEBSOCKET_ROUTES
    }
    assert authorised_names == WEBSOCKET_ROUTES


def test_cross_origin_websocket_is_rejected(build_path, clients):
    with (
        pytest.raises(InvalidStatus),
        open_websocket("/live/hospitals/", clients["other_coordinator"], origin="http://x.invalid"),
    ):
        pass


def test_idle_websocket_stays_open_until_access_is_revoked(build_path, clients, users):
    # Mark the hospital offline now, so that no heartbeat timeout changes the page during the test.
    Hospital.objects.update(last_seen_at=None)
    with open_websocket(build_path("live/studies/<pk>/"), clients["viewer"]) as websocket:
        websocket.recv(10)
        with pytest.raises(TimeoutError):
            websocket.recv(11)
        users.viewer.study_roles.all().delete()
        with pytest.raises(ConnectionClosed) as exception_info:
            websocket.recv(10)
    assert exception_info.value.rcvd.code == 4403


@pytest.fixture
def injected_run_id(build_path, users):
    """Store `FORMULA` in every user-controlled text field, and return the id of the only run."""
    Hospital.objects.update(name=FORMULA, description=FORMULA)
    run_result = Run.objects.get().result
    run_result.details["hospitals"][FORMULA] = hospital_result = run_result.details[
        "hospitals"
    ].pop("east")
    hospital_result["slices"]["scanner"] = {
        FORMULA: {"images": 2, "patients": 2, "figures": hospital_result["figures"]}
    }
    run_result.save()
    study = Run.objects.get().dataset.study
    type(study).objects.update(name=FORMULA, description=FORMULA)
    Image.objects.update(scanner_make=FORMULA)
    ModelVersion.objects.update(name=FORMULA)
    study.refresh_from_db()
    record_decision(
        images=Image.objects.filter(position=0),
        study=study,
        actor=users.coordinator,
        action="exclude",
        reason="other",
        note=FORMULA,
    )
    create_invitation(invitation_type="study.viewer", subject=study, actor=users.coordinator)
    return run_result.run_id


def count_audited_downloads():
    return AuditRecord.objects.filter(action__endswith="downloaded").count()


@pytest.fixture
def responses(build_path, clients, injected_run_id):
    """Return each GET route's response to an authorised user, with an `is_audited` attribute."""
    requests = []
    for request_line, allowed_names in ROUTES.items():
        method, route = request_line.split(" ")
        if method == "GET":
            name = "coordinator" if "coordinator" in allowed_names else min(allowed_names)
            requests.append((route, "", clients[name]))
    csv_query = f"?csv&run={injected_run_id}"
    requests += [
        (route, csv_query, client)
        for route, _, client in requests
        if route.endswith(CSV_EXPORT_ROUTES)
    ]
    response_by_route = {}
    for route, query, client in requests:
        previous_download_count = count_audited_downloads()
        cookies = {"sessionid": client.cookies["sessionid"].value}
        url = settings.HUB.url + build_path(route) + query
        response = httpx2.get(url, cookies=cookies, trust_env=False)
        response.is_audited = count_audited_downloads() > previous_download_count
        response_by_route[route + query] = response
    return response_by_route


def test_user_text_is_escaped_in_html_and_csv_and_every_download_is_audited(responses):
    def get_bodies(*content_types):
        return {
            route: response.text
            for route, response in responses.items()
            if response.headers["Content-Type"].startswith(content_types)
        }

    assert not [route for route, response in responses.items() if response.is_server_error]

    pages = get_bodies("text/html", "image/svg", "text/markdown")
    assert not [route for route, page in pages.items() if re.search(r"(?<!\\)<img src=x", page)]
    assert len([page for page in pages.values() if "&lt;img src=x" in page]) > 20

    tables = get_bodies("text/csv")
    assert len([table for table in tables.values() if "=cmd" in table]) >= 7
    for delimiter in ",;":
        for table in tables.values():
            rows = csv.reader(table.splitlines(), delimiter=delimiter)
            assert not [cell for row in rows for cell in row if cell.startswith(("=", "@"))]

    download_routes = {
        route
        for route, response in responses.items()
        if "attachment" in response.headers.get("Content-Disposition", "")
    }
    audited_routes = {route for route, response in responses.items() if response.is_audited}
    assert download_routes == audited_routes
    assert audited_routes > set(tables)
