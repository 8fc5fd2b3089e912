from pathlib import Path

import click

from training.presets import PRESETS


@click.command("demo")
@click.option(
    "--data",
    "source_directory",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="A directory with one subdirectory for each hospital.  [default: generated phantoms]",
)
@click.option(
    "--home",
    "data_directory",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=lambda: Path.home() / ".mammofed" / "demo",
    show_default="~/.mammofed/demo",
    help="The demo's data directory. An existing directory is reused.",
)
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    help="The hub's port on loopback.  [default: 8000, or a free port]",
)
@click.option(
    "--headless", is_flag=True, help="Execute one run over REST, print its JSON, and exit."
)
@click.option("--rounds", type=click.IntRange(1, 10_000), help="The headless run's round count.")
@click.option("--preset", type=click.Choice(list(PRESETS)), help="The headless run's preset.")
@click.option(
    "--mode",
    type=click.Choice(["federated", "local", "centralised"]),
    help="The headless run's mode. `local` trains the largest hospital alone.",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**31 - 1),
    default=0,
    show_default=True,
    help="The seed for the phantoms, the splits and the weights.",
)
def start_demo(
    source_directory: Path | None,
    data_directory: Path,
    port: int | None,
    headless: bool,
    seed: int,
    **run_options: object,
) -> None:
    """Run a hub, Redis and one worker for each hospital, all on this machine's loopback."""
    run_settings = {name: value for name, value in run_options.items() if value is not None}
    if run_settings and not headless:
        raise click.UsageError(
            f"--{min(run_settings)} requires --headless. In the browser, set it on the launch form."
        )

    from studies.demo.main import run_demo

    run_demo(
        source_directory=source_directory,
        data_directory=data_directory,
        port=port,
        seed=seed,
        run_settings=run_settings if headless else None,
    )
