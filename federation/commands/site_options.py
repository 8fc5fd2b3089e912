"""The options that the worker's commands share."""

import re
from pathlib import Path

import click

data_directory_option = click.option(
    "--home",
    "data_directory",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    envvar="MAMMOFED_SITE_HOME",
    default=lambda: Path.home() / ".mammofed" / "site",
    show_default="~/.mammofed/site",
    show_envvar=True,
    help="The data directory, which stores this hospital's keys and preprocessed images.",
)


def _validate_proxy_url(_: click.Context, __: click.Parameter, url: str) -> str:
    if url and not re.fullmatch(r"https?://([^/\s]+@)?([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?/?", url):
        raise click.BadParameter(
            "The proxy URL is invalid; expected a URL such as http://proxy.example:3128."
        )
    return url


ca_option = click.option(
    "--ca",
    "ca_file",
    type=click.File(errors="replace"),
    help="The PEM certificate of a private CA that signed the hub and Redis certificates.",
)
proxy_option = click.option(
    "--proxy",
    default="",
    metavar="URL",
    callback=_validate_proxy_url,
    help="The proxy URL, used only for connections to the hub.  [default: HTTPS_PROXY]",
)
