"""Time rounds without training for mammofed and each peer framework, on the same workload."""

import sys
from collections import defaultdict
from statistics import median
from typing import Any

import click

from benchmarks.environments import describe_peer, get_peer_interpreter, run_in_network_namespace

FRAMEWORKS = {
    "mammofed": (None, "benchmarks.rounds"),
    "Flower, SuperLink": ("flower", "benchmarks.peers.flower_superlink"),
    "Flower, legacy gRPC": ("flower", "benchmarks.peers.flower_legacy"),
    "FLARE, tuned": ("flare", "benchmarks.peers.flare"),
}


def run_benchmark(
    framework: str, megabytes: int, round_count: int, hospital_count: int = 3
) -> dict[str, Any]:
    peer, module = FRAMEWORKS[framework]
    click.echo(
        f"{framework}: {megabytes} MB, {hospital_count} hospitals, {round_count} rounds", err=True
    )
    arguments = ["--megabytes", megabytes, "--hospitals", hospital_count, "--rounds", round_count]
    return run_in_network_namespace(
        get_peer_interpreter(peer) if peer else sys.executable, module, *arguments
    )


def collect_samples(results: list[dict[str, Any]], metric: str) -> list[float]:
    """Pool `metric` over `results`. Only "round_seconds" has several values per result."""
    if metric == "round_seconds":
        return [seconds for result in results for seconds in result[metric]]
    return [result[metric] for result in results]


@click.command(help=__doc__)
@click.option(
    "--passes", "pass_count", default=3, show_default=True, help="Each runs every side once."
)
@click.option(
    "--rounds",
    "round_count",
    default=5,
    show_default=True,
    help="In each pass. The first is not timed.",
)
def main(pass_count: int, round_count: int) -> None:
    results = defaultdict(list)
    for _ in range(pass_count):
        for megabytes in (1, 45):
            for framework in FRAMEWORKS:
                results[framework, megabytes].append(
                    run_benchmark(framework, megabytes, round_count)
                )

    def print_row(title: str, megabytes: int, metric: str, cell_format: str) -> None:
        cells = []
        for framework in FRAMEWORKS:
            samples = collect_samples(results[framework, megabytes], metric)
            cells.append(cell_format.format(median(samples)))
        click.echo(f"| {title} | {' | '.join(cells)} |")

    click.echo(f"{describe_peer('flower')}, {describe_peer('flare')}\n")
    click.echo(f"| | {' | '.join(FRAMEWORKS)} |\n{'|---' * (len(FRAMEWORKS) + 1)}|")
    print_row("Round, 1 MB model", 1, "round_seconds", "{:.3f} s")
    print_row("Round, 45 MB model", 45, "round_seconds", "{:.2f} s")
    print_row("Server memory, 45 MB", 45, "server_megabytes", "{:.0f} MB")
    print_row("Launch to first batch, 1 MB", 1, "launch_seconds", "{:.2f} s")
    hub_megabytes = run_benchmark("mammofed", 45, round_count, hospital_count=9)["server_megabytes"]
    click.echo(f"\nWith 9 hospitals and 45 MB, the hub takes {hub_megabytes:.0f} MB.")
    memory_by_round = run_benchmark("mammofed", 1, 1000)["memory_by_round"]
    click.echo(f"Over 1,000 rounds of 1 MB, its megabytes by round are {memory_by_round}.")


if __name__ == "__main__":
    main()
