from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from federation.commands.site_options import ca_option, data_directory_option, proxy_option
from federation.common.errors import SetupError

if TYPE_CHECKING:
    from federation.worker.doctor.checks import Check

STATUS_COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}


@click.command("doctor")
@click.argument("url", required=False)
@ca_option
@proxy_option
@data_directory_option
def diagnose_configuration(
    url: str | None, ca_file: TextIO | None, proxy: str, data_directory: Path
) -> None:
    """Diagnose this hospital's configuration, and print a fix for each failed check.

    Before enrolling, pass the hub's URL to check only the connection.
    """
    from federation.worker.config import load_config
    from federation.worker.doctor.checks import Check
    from federation.worker.doctor.connection import ConnectionChecker
    from federation.worker.doctor.host import HostChecker
    from federation.worker.tls import read_ca_certificates

    ca_certificates = read_ca_certificates(ca_file) if ca_file else ""
    if url:
        checker = ConnectionChecker(url, ca_certificates=ca_certificates, proxy=proxy, config=None)
        is_healthy = _run_checks(checker.list_checks(), skip_after_failure=True)
    else:
        config = load_config(data_directory)
        config.ca_certificates = ca_certificates or config.ca_certificates
        config.proxy = proxy or config.proxy
        checker = ConnectionChecker(
            config.hub_url,
            ca_certificates=config.ca_certificates,
            proxy=config.proxy,
            config=config,
        )
        is_connected = _run_checks(checker.list_checks(), skip_after_failure=True)
        host_checks = [
            Check("Key", lambda: _check_key(data_directory)),
            *HostChecker(data_directory, config.settings).list_checks(),
        ]
        is_host_healthy = _run_checks(host_checks, skip_after_failure=False)
        is_healthy = is_connected and is_host_healthy
    raise SystemExit(0 if is_healthy else 1)


def _check_key(data_directory: Path) -> str:
    from federation.worker.privacy.pseudonyms import check_pseudonym_key

    check_pseudonym_key(data_directory)
    return "The pseudonym key is intact, or has not been created yet."


def _run_checks(checks: Iterable[Check], *, skip_after_failure: bool) -> bool:
    """Print the result of each of `checks`, and return whether no check failed."""
    has_failure = False
    for check in checks:
        if has_failure and skip_after_failure:
            status, message = "skip", "Fix the failure above first."
        else:
            status, message = _run_check(check)
        if status == "FAIL":
            has_failure = True
        styled_status = click.style(f"{status:4}", fg=STATUS_COLOURS.get(status))
        click.echo(f"{styled_status}  {check.name:11}  {message}")
    return not has_failure


def _run_check(check: Check) -> tuple[str, str]:
    """Return the status and the message of `check`."""
    from federation.worker.doctor.checks import AdvisoryError
    from federation.worker.errors import UnreachableError

    try:
        return "ok", check.run_check()
    except AdvisoryError as error:
        return "warn", str(error)
    except (SetupError, UnreachableError, OSError) as error:
        return "FAIL", str(error)
