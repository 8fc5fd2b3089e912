"""Input that cannot be stored or encoded is a 4xx on every route. These also run on PostgreSQL."""

import json

import httpx2
import pytest
from django.conf import settings

from federation import protocol
from federation.accounts.services import create_api_token

INVALID_JSON_VALUES = ["1e999", "-1e999", "9" * 30, r'"\ud800"', r'"a\u0000"', "[" * 40 + "]" * 40]
EXTREME_JSON_VALUES = ["1e308", "NaN", '"nan"', '"1e999"', f'"{"9" * 30}"', "9" * 5000, "[" * 9999]
EXTREME_TEXT_VALUES = [
    "1e999",
    "nan",
    "9" * 30,
    "-" + "9" * 30,
    "9" * 5000,
    "%00",
    "%ed%a0%80",
    "²",
]
CSRF_TOKEN = "a" * 32


@pytest.fixture
def http_client(users, client):
    client.force_login(users.coordinator)
    headers = {
        "Authorization": f"Bearer {create_api_token(user=users.coordinator)}",
        "Content-Type": "application/json",
        "Cookie": f"sessionid={client.cookies['sessionid'].value}; csrftoken={CSRF_TOKEN}",
        "X-CSRFToken": CSRF_TOKEN,
    }
    with httpx2.Client(
        base_url=settings.HUB.url, headers=headers, trust_env=False, timeout=60
    ) as http_client:
        yield http_client


@pytest.fixture
def dataset(federation):
    return federation.freeze_dataset(federation.create_study(federation.add_hospital()))


def test_invalid_json_value_is_400_that_names_its_field(http_client, dataset):
    path = f"/api/v1/datasets/{dataset.pk}/runs/"
    for name in ("test_dataset", "mode", "learning_rate"):
        for value in INVALID_JSON_VALUES + EXTREME_JSON_VALUES:
            response = http_client.post(path, content=f'{{"{name}": {value}}}')
            assert response.status_code in (400, 404), (name, value[:40])
            if value in INVALID_JSON_VALUES:
                assert response.json()["detail"].startswith(f"{name}: ")
    response = http_client.post(path, content=r'{"\ud800": 1}')
    assert response.json()["detail"] == r"\ud800: The character U+D800 is invalid."


def test_valid_unicode_is_stored(http_client):
    body = {"name": "west", "description": "\N{GRINNING FACE} 1e999"}
    response = http_client.post("/api/v1/hospitals/", content=json.dumps(body))
    assert response.json()["hospital"]["description"] == body["description"]


def test_extreme_path_query_and_form_values_are_not_500(http_client, dataset):
    study_path = f"/studies/{dataset.study_id}/"
    url_templates = [
        "/runs/{}/",
        "/invitations/{}/",
        "/audit/?study={0}&hospital={0}",
        "/api/v1/audit/?study={}",
        "/api/v1/studies/?page={}",
        study_path + "images/?hospital={0}&page={0}",
        study_path + "compare/?run={}",
        f"/datasets/{dataset.pk}/launch/?clone={{}}",
    ]
    form_templates = {
        f"{study_path}images/decide/": "images={}&action=exclude&reason=other",
        f"/datasets/{dataset.pk}/launch/": "test_dataset={0}&seed={0}&learning_rate={0}",
    }
    form_headers = {"Content-Type": "application/x-www-form-urlencoded"}
    for value in EXTREME_TEXT_VALUES:
        responses = [http_client.get(template.format(value)) for template in url_templates]
        responses += [
            http_client.post(path, content=template.format(value), headers=form_headers)
            for path, template in form_templates.items()
        ]
        assert [str(item.url)[:99] for item in responses if item.is_server_error] == [], value[:40]
        if value == "%00":
            assert all("U+0000" in response.text for response in responses)


def test_invalid_headers_are_not_500(http_client):
    headers = [
        ("Content-Type", "application/json; charset=unicode_escape"),
        ("Content-Type", "application/json; charset=hex"),
        ("Content-Type", "application/json; a*=unknown''%41"),
        ("Content-Type", "application/json; charset*=utf-8''%00"),
        ("Content-Type", "multipart/form-data"),
        ("Accept", "application/json; q=1e999; indent=1e999"),
        ("Accept", "application/json; a*=unknown''%41"),
        ("Authorization", b"Bearer \xed\xa0\x80"),
        ("Cookie", r'sessionid="abcdefgh\000"'),
        ("Cookie", b"sessionid=\xff\xff"),
        ("Host", b"\xff"),
        ("Referer", "http://["),
        ("Origin", "http://["),
    ]
    failures = [
        (path, header)
        for header in headers
        for path in ("/api/v1/hospitals/?a=b", "/api-tokens/?a=b", "/worker/check-in")
        if http_client.post(path, content="{}", headers=[header]).is_server_error
    ]
    assert failures == []


def test_invalid_worker_message_is_rejected(federation, http_client):
    headers = {
        "Authorization": f"Bearer {federation.add_hospital().config.credential}",
        protocol.VERSION_HEADER: str(protocol.VERSION),
    }
    for value in INVALID_JSON_VALUES:
        body = f'{{"clinician": {value}, "limit": 1}}'
        response = http_client.post("/worker/calls/worklist", content=body, headers=headers)
        assert (response.status_code, response.text.partition(":")[0]) == (400, "clinician")
