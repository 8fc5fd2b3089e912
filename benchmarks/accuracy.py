"""Cross-validate a preset through the demo's REST API: federated, alone, centralised and raw."""

import re
import subprocess
import time
from pathlib import Path
from typing import Any

import click
import httpx2

from benchmarks.demo import MAMMOFED_COMMAND, run_demo
from training.presets import PRESETS


class ApiClient:
    def __init__(self, startup_output: str) -> None:
        ((url, token),) = re.findall(r"is at (\S+).*API token: (\S+)", startup_output, re.DOTALL)
        headers = {"Authorization": f"Bearer {token}"}
        self._http = httpx2.Client(
            base_url=f"{url}/api/v1/", headers=headers, timeout=300, trust_env=False
        )

    def __call__(self, method: str, path: str, **options: Any) -> Any:
        response = self._http.request(method, path, **options)
        if response.is_error:
            raise click.ClickException(response.text)
        return response.json()


def wait_for_repository(api: ApiClient) -> Any:
    while True:
        for hospital in api("GET", "hospitals/")["results"]:
            if hospital["is_repository"]:
                return hospital
        time.sleep(1)


def export_to_repository(
    api: ApiClient, data_directory: Path, training_hospitals: list[str], input_size: int
) -> None:
    """Export a bundle from each of `training_hospitals`, and wait until the bundles are indexed."""
    repository = wait_for_repository(api)
    bundle_directory = data_directory / "sites" / repository["name"] / "bundles"
    for name in training_hospitals:
        options = ["--home", data_directory / "sites" / name, "--size", str(input_size)]
        subprocess.run(
            [*MAMMOFED_COMMAND, "export", bundle_directory, *options],
            check=True,
            capture_output=True,
        )
    inventory_path = f"hospitals/{repository['id']}/inventory/"
    api("POST", inventory_path)
    while api("GET", inventory_path)["index"]["state"] in ("queued", "running"):
        time.sleep(1)


def cross_validate(api: ApiClient, dataset_id: int, **settings: Any) -> str:
    """Cross-validate on `dataset_id`; return the comma-separated ids of the completed runs."""
    runs = api("POST", f"datasets/{dataset_id}/cross-validation/", json=settings)["runs"]
    for run in runs:
        while not (current_run := api("GET", f"runs/{run['id']}/"))["ended_at"]:
            time.sleep(2)
        if current_run["error"]:
            raise click.ClickException(current_run["error"])
    return ",".join(str(run["id"]) for run in runs)


def print_tables(rows: list[dict[str, Any]], arms: list[str]) -> None:
    arm_names = dict(zip(dict.fromkeys(row["arm"] for row in rows), arms, strict=True))
    columns = [name for name in dict.fromkeys(row["hospital"] for row in rows) if name != "Pooled"]
    for metric in ("auc_suspicious", "f1_weighted", "majority_f1_weighted"):
        print(f"\n| {metric} | {' | '.join(columns)} | Mean, less federated |")
        print("|---" * (len(columns) + 2) + "|")
        for arm, name in arm_names.items():
            cells = {
                row["hospital"]: row for row in rows if (row["arm"], row["figure"]) == (arm, metric)
            }
            texts = [_format_interval(cells[column], "") for column in columns]
            print(
                f"| {name} | {' | '.join(texts)} | {_format_interval(cells['Mean'], 'gap_')} |",
                flush=True,
            )


def _format_interval(row: dict[str, Any], prefix: str) -> str:
    value, low, high = (row[prefix + part] for part in ("value", "low", "high"))
    sign = "+" if prefix else ""
    if low is None:
        return "" if value is None else f"{value:{sign}.3f}"
    return f"{value:{sign}.3f} ({low:{sign}.2f} to {high:{sign}.2f})"


@click.command(help=__doc__)
@click.option(
    "--data",
    "image_directory",
    type=click.Path(exists=True, path_type=Path),
    help="[default: phantoms]",
)
@click.option(
    "--home", "data_directory", type=click.Path(path_type=Path), required=True, help="For the demo."
)
@click.option("--preset", type=click.Choice(list(PRESETS)), default="best", show_default=True)
@click.option("--raw-only", is_flag=True, help="Leave out the local and centralised arms.")
def main(image_directory: Path | None, data_directory: Path, preset: str, raw_only: bool) -> None:
    with run_demo(image_directory, data_directory) as startup_output:
        api = ApiClient(startup_output)
        study_id = api("GET", "studies/")["results"][0]["id"]
        curated_dataset = api("POST", f"studies/{study_id}/datasets/", json={})
        raw_dataset = api(
            "POST", f"studies/{study_id}/datasets/", json={"curated": False, "harmonised": False}
        )
        training_hospital_ids = {
            partition["name"]: partition["hospital"]
            for partition in curated_dataset["parts"]
            if not partition["test_only"]
        }
        arms = {"Federated": cross_validate(api, curated_dataset["id"], preset=preset)}
        if not raw_only:
            for name, hospital_id in training_hospital_ids.items():
                arms[f"{name} alone"] = cross_validate(
                    api, curated_dataset["id"], preset=preset, mode="local", hospital=hospital_id
                )
            export_to_repository(
                api, data_directory, list(training_hospital_ids), PRESETS[preset].input_size
            )
            arms["Centralised"] = cross_validate(
                api, curated_dataset["id"], preset=preset, mode="centralised"
            )
        arms["Federated, uncurated and only resized"] = cross_validate(
            api, raw_dataset["id"], preset=preset, test_dataset=curated_dataset["id"]
        )
        comparison = api(
            "GET", f"studies/{study_id}/comparison/", params={"run": list(arms.values())}
        )
        print_tables(comparison["figures"], list(arms))


if __name__ == "__main__":
    main()
