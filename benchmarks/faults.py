"""Long fault-injection run: `python -m benchmarks.faults [--faults N] [--seed N] DATABASE`."""

import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import click

from preprocessing.phantoms import write_hospital
from tests.harness.consortium import Consortium
from tests.harness.faults import FaultInjector
from tests.harness.postgres import PostgresServer

MAX_RECOVERY_SECONDS = 30
MAX_PARTITION_SECONDS = 20  # Exceeds both the job lease and the offline timeout.


@click.command()
@click.argument("database", type=click.Choice(["sqlite", "postgresql"]))
@click.option("--faults", "fault_count", default=100, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(database: str, fault_count: int, seed: int) -> None:
    directory = Path(tempfile.mkdtemp(prefix="mammofed-faults-"))
    click.echo(f"Homes and logs are in {directory}.")
    with ExitStack() as stack:
        postgres = stack.enter_context(PostgresServer()) if database == "postgresql" else None
        settings = {"DATABASE_URL": postgres.create_database("hub")} if postgres else {}
        consortium = stack.enter_context(Consortium(directory, with_relays=True, **settings))
        for name in ("east", "north"):
            write_hospital(
                directory / f"{name}-images", f"phantom-{name}", seed=seed, patient_count=12
            )
            consortium.add_hospital(name, directory / f"{name}-images", "--min-patients", 2)
            consortium.start_worker(name)
        consortium.create_study_and_dataset()
        injector = FaultInjector(
            consortium, seed=seed, max_partition_seconds=MAX_PARTITION_SECONDS, postgres=postgres
        )
        report = injector.launch_runs_with_faults(
            injector.random.choices(injector.fault_types, k=fault_count), round_count=40
        )
    recoveries_by_type = defaultdict(list)
    for fault_type, seconds in report.recoveries:
        recoveries_by_type[fault_type].append(seconds)
    click.echo("| Fault | Times | Median recovery | Slowest |\n|---|---|---|---|")
    for fault_type, durations in sorted(recoveries_by_type.items()):
        timings = f"{median(durations):.1f} s | {max(durations):.1f} s"
        click.echo(f"| {fault_type} | {len(durations)} | {timings} |")
    click.echo(
        f"{report.run_count} runs completed; "
        f"{len(report.mismatched_run_ids)} differ from the undisturbed one."
    )
    if (
        report.mismatched_run_ids
        or max(seconds for _, seconds in report.recoveries) > MAX_RECOVERY_SECONDS
    ):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
