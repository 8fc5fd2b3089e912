"""`EMAIL_URL` and `EMAIL_FROM`, through the real command and a real mail server."""

import subprocess

import pytest

from tests.harness.mail_server import run_mail_server
from tests.harness.processes import MAMMOFED_COMMAND, build_environment, run_mammofed

SEND_EMAIL_SCRIPT = """
from federation.mail.outbox import send_email
assert send_email("cora@example.org", subject="Hello", body="")
"""


@pytest.mark.parametrize(
    ("email_from", "expected_name", "expected_address"),
    [
        ("St. Mary <m@b.example>", "St. Mary", "m@b.example"),
        ('"St. Mary, \\"East\\"" <m@b.example>', 'St. Mary, "East"', "m@b.example"),
        ("Hôpital St. Luc <m@b.example> (hub)", "Hôpital St. Luc", "m@b.example"),
        ("webmaster", "", "webmaster"),
        ("", "", "mammofed@127.0.0.1"),
    ],
)
def test_mail_is_sent_from_the_configured_sender(
    tmp_path, email_from, expected_name, expected_address
):
    with run_mail_server() as (port, messages):
        run_mammofed(
            *("manage", "shell", "-c", SEND_EMAIL_SCRIPT),
            MAMMOFED_HOME=tmp_path,
            EMAIL_URL=f"smtp://127.0.0.1:{port}",
            EMAIL_FROM=email_from,
        )
    (sender,) = messages[0]["From"].addresses
    assert (sender.display_name, sender.addr_spec) == (expected_name, expected_address)


@pytest.mark.parametrize(
    "email_from", ["St. Mary", "Mary <>", "A <a@b.example>, C <c@d.example>", "m@"]
)
def test_an_invalid_sender_stops_the_hub_at_startup(tmp_path, email_from):
    variables = build_environment(
        MAMMOFED_HOME=tmp_path, EMAIL_URL="smtp://127.0.0.1:1", EMAIL_FROM=email_from
    )
    result = subprocess.run(
        [*MAMMOFED_COMMAND, "hub"], env=variables, capture_output=True, text=True, timeout=20
    )
    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: EMAIL_FROM is {email_from!r}")
