import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from federation.commands.site_options import data_directory_option
from preprocessing.filesystem import is_regular_file

if TYPE_CHECKING:
    from federation.engines.installed import Engine

hub_option = click.option(
    "--hub",
    "on_hub",
    is_flag=True,
    help="Use the hub's data directory (MAMMOFED_HOME). The hub runs engines for aggregation.",
)
command_line_argument = click.argument(
    "command_line", metavar="-- COMMAND...", nargs=-1, required=True
)
settings_option = click.option(
    "--settings",
    "settings_file",
    type=click.File(encoding="utf-8-sig"),
    help="A JSON file of engine-defined settings.",
)


def build_timeout_option(default: int) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--timeout",
        type=click.IntRange(1),
        default=default,
        show_default=True,
        help="The timeout of one use case, in seconds.",
    )


@click.group("engine")
def manage_engines() -> None:
    """Manage engines: model programs in any language, controlled over HTTP.

    An engine has read access to the images.
    """


@manage_engines.command("add")
@click.argument("name")
@click.argument("version")
@command_line_argument
@settings_option
@build_timeout_option(7200)
@hub_option
@data_directory_option
def add_engine(
    name: str, version: str, on_hub: bool, data_directory: Path, **engine_options: Any
) -> None:
    """Install COMMAND as an engine that the hub can request by NAME and VERSION."""
    from federation.engines import installed

    directory = _resolve_data_directory(on_hub, data_directory)
    engine = _build_engine(f"{name}:{version}", **engine_options)
    installed.add_engine(directory, engine)
    click.echo(f"{engine.id} is installed.")


@manage_engines.command("remove")
@click.argument("name")
@click.argument("version")
@hub_option
@data_directory_option
def remove_engine(name: str, version: str, on_hub: bool, data_directory: Path) -> None:
    """Uninstall the engine with NAME and VERSION."""
    from federation.engines import installed

    installed.remove_engine(_resolve_data_directory(on_hub, data_directory), f"{name}:{version}")
    click.echo(f"{name}:{version} is removed.")


@manage_engines.command("list")
@hub_option
@data_directory_option
def list_engines(on_hub: bool, data_directory: Path) -> None:
    """Print each installed engine's id and command."""
    import shlex

    from federation.engines import installed

    for engine in installed.load_engines(_resolve_data_directory(on_hub, data_directory)):
        click.echo(f"{engine.id}  {shlex.join(engine.command)}")


@manage_engines.command("check")
@command_line_argument
@settings_option
@build_timeout_option(300)
def check_conformance(**engine_options: Any) -> None:
    """Test COMMAND with the five use cases, on generated images."""
    from federation.engines.conformance import check_engine
    from federation.engines.errors import EngineError

    try:
        for line in check_engine(_build_engine("checked:0", **engine_options)):
            click.echo(f"ok    {line}")
    except EngineError as error:
        raise click.ClickException(str(error)) from None


def _resolve_data_directory(on_hub: bool, worker_directory: Path) -> Path:
    """Return the hub's data directory if `on_hub`, else `worker_directory` if it is enrolled."""
    from federation.runtime.config import HubConfig
    from federation.worker.config import load_config

    if on_hub:
        return HubConfig.from_environment().data_directory
    load_config(worker_directory)
    return worker_directory


def _build_engine(
    engine_id: str, command_line: tuple[str, ...], settings_file: TextIO | None, timeout: int
) -> Engine:
    """Return an engine whose `command_line` has absolute paths.

    The engine runs in a different working directory.
    """
    from federation.engines.installed import Engine

    executable = shutil.which(command_line[0])
    if not executable:
        raise click.UsageError(f"{command_line[0]} is not an executable on this machine.")
    try:
        settings = json.load(settings_file) if settings_file else {}
    except ValueError as error:
        raise click.UsageError(f"--settings is not valid JSON: {error}.") from None
    try:
        arguments = [str(Path(executable).absolute()), *map(_resolve_argument, command_line[1:])]
        return Engine(id=engine_id, command=arguments, settings=settings, timeout=timeout)
    except ValueError:
        raise click.UsageError(
            "NAME and VERSION must each have 1 to 30 letters, digits, dots, hyphens or underscores."
        ) from None


def _resolve_argument(argument: str) -> str:
    """Return `argument` as an absolute path if it names a file, and otherwise unchanged."""
    if len(os.fsencode(argument)) < 256 and is_regular_file(Path(argument)):
        return str(Path(argument).absolute())
    return argument
