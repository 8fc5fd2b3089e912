import json
import re
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from allauth.mfa.models import Authenticator
from allauth.mfa.totp.internal.auth import format_hotp_value, hotp_value
from django.core import mail
from django.test import Client

from federation.accounts.invitations import create_invitation
from federation.accounts.models import User
from federation.common.ports import find_free_port
from tests.harness.mail_server import build_mailers_setting
from tests.harness.processes import MAMMOFED_COMMAND, build_environment

PASSWORD = "three-tall-pines"


@pytest.fixture
def user(users):
    return User.objects.create_user("ana", "ana@example.org", PASSWORD)


def attempt_login(client, password=PASSWORD, **headers):
    client.post("/sign-in/", {"login": "ana", "password": password}, **headers)
    return client.get("/").status_code == 200


def test_failed_logins_lock_account_across_addresses_and_hosts(user):
    assert attempt_login(Client())
    for index in range(5):
        assert not attempt_login(
            Client(), "guess", REMOTE_ADDR=f"192.0.2.{index}", HTTP_HOST=f"localhost:{index}"
        )
    assert not attempt_login(Client())


def test_login_requires_totp_code_once_enabled(user, client):
    def compute_totp_code(secret, step=0):
        return format_hotp_value(hotp_value(secret, int(time.time() // 30) + step))

    attempt_login(client)
    assert client.get("/account/email/").url.startswith("/account/reauthenticate/")
    client.post("/account/reauthenticate/", {"password": PASSWORD})
    secret = client.get("/account/two-factor/totp/activate/").context["form"].secret
    client.post("/account/two-factor/totp/activate/", {"code": compute_totp_code(secret)})
    assert secret not in str(Authenticator.objects.get(type="totp").data)

    second_client = Client()
    assert not attempt_login(second_client)
    second_client.post("/account/two-factor/authenticate/", {"code": compute_totp_code(secret, 9)})
    assert second_client.get("/").status_code == 302
    second_client.post("/account/two-factor/authenticate/", {"code": compute_totp_code(secret, 1)})
    assert second_client.get("/").status_code == 200


def test_password_reset_link_uses_configured_hub_url(user, client, settings):
    client.post("/account/reset/", {"email": user.email}, HTTP_HOST="localhost:1")
    path = re.search(rf"{settings.HUB.url}(/account/reset/\S+)", mail.outbox[0].body)[1]
    client.post(client.get(path).url, {"password1": "nine-old-oaks", "password2": "nine-old-oaks"})
    assert attempt_login(Client(), "nine-old-oaks")


def test_deactivating_account_invalidates_session(user, client):
    attempt_login(client)
    administrator = Client()
    administrator.force_login(User.objects.create_superuser("root"))
    administrator.post(f"/people/{user.pk}/switch/")
    assert client.get("/").status_code == 302
    assert not attempt_login(Client())


class OidcProviderHandler(BaseHTTPRequestHandler):
    """A stub OpenID Connect provider that authenticates every request as the user "olga"."""

    def do_GET(self):
        base_url = f"http://127.0.0.1:{self.server.server_port}"
        endpoints = {
            f"{name}_endpoint": f"{base_url}/{name}"
            for name in ("authorization", "token", "userinfo")
        }
        response_body = {
            "/.well-known/openid-configuration": {"issuer": base_url, **endpoints},
            "/token": {"access_token": "t", "token_type": "Bearer"},
            "/userinfo": {"sub": "7", "preferred_username": "olga"},
        }[self.path]
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(response_body).encode())

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()


@pytest.fixture
def oidc_login(settings, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = HTTPServer(("127.0.0.1", 0), OidcProviderHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    issuer = {"server_url": f"http://127.0.0.1:{server.server_port}"}
    app = {"provider_id": "sso", "name": "SSO", "client_id": "c", "secret": "s", "settings": issuer}
    settings.SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [app]}}

    def log_in_with_oidc(client, next_url):
        state = parse_qs(urlsplit(client.post("/oidc/sso/", {"next": next_url}).url).query)["state"]
        return client.get("/oidc/sso/callback/", {"code": "c", "state": state})

    yield log_in_with_oidc
    server.shutdown()


def test_oidc_signup_requires_invitation(users, client, oidc_login):
    assert "no account here" in oidc_login(client, "/invitations/wrong/").text
    assert not User.objects.filter(username="olga")

    root = User.objects.create_superuser("root")
    path = urlsplit(
        create_invitation(invitation_type="hub.coordinator", subject=root, actor=root).link
    ).path
    assert oidc_login(client, path).url == path
    client.post(path)
    assert User.objects.get(username="olga").is_coordinator

    second_client = Client()
    oidc_login(second_client, "/")
    assert second_client.get("/hospitals/new/").status_code == 200


def test_deployment_checks_pass_with_https(tmp_path):
    variables = build_environment(
        MAMMOFED_HOME=tmp_path,
        MAMMOFED_URL="https://hub.example",
        MAMMOFED_OIDC_ISSUER="https://id.example",
        MAMMOFED_OIDC_CLIENT_ID="id",
        MAMMOFED_OIDC_CLIENT_SECRET="secret",
    )
    output = subprocess.check_output(
        [*MAMMOFED_COMMAND, "manage", "check", "--deploy"], env=variables, text=True
    )
    assert output == "System check identified no issues (0 silenced).\n"


def test_csp_forbids_inline_and_cross_origin_scripts(users, client):
    policy = client.get("/sign-in/")["Content-Security-Policy"]
    assert "default-src 'self'" in policy
    assert not re.search(r"unsafe|\*|https?:", policy)


def test_password_reset_form_is_hidden_without_mail_server(client, settings, db):
    default_mailers = settings.MAILERS
    settings.MAILERS = build_mailers_setting(find_free_port())
    assert 'name="email"' in client.get("/account/reset/").text
    settings.MAILERS = default_mailers
    page = client.get("/account/reset/").text
    assert "has no mail server" in page
    assert 'name="email"' not in page
