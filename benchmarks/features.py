"""Time the features that no other benchmark covers, at 1 and 10 times a demo hospital's size."""

import re
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click
import httpx2

from preprocessing.phantoms import write_hospital
from tests.harness.consortium import PASSWORD, Consortium, submit_form
from tests.harness.processes import run_mammofed
from tests.harness.waiting import wait_until

HOSPITAL_NAME = "east"
Feature = tuple[str, Callable[[], object]]


def generate_features(consortium: Consortium, image_directory: Path) -> Iterator[Feature]:
    """Yield each feature's title and a callable that exercises the feature on `consortium`.

    The caller must run each callable before it advances the iterator, because later features depend
    on earlier ones.
    """
    directory, run_site_command = (
        consortium.directory,
        partial(consortium.run_site_command, HOSPITAL_NAME),
    )

    def wait_for_endpoint(path: str, is_done: Callable[[dict], object]) -> None:
        def poll_endpoint() -> object:
            time.sleep(0.1)
            return is_done(consortium.get_json(path))

        wait_until(poll_endpoint, 900)

    def build_downloader(client: httpx2.Client, path: str) -> Callable[[], object]:
        return lambda: client.get(path).raise_for_status()

    yield "`labels`", partial(run_mammofed, "labels", image_directory / "labels.csv")
    yield (
        "`preprocess`",
        partial(run_mammofed, "preprocess", image_directory, "--out", directory / "cleaned"),
    )
    yield (
        "`preprocess` again",
        partial(run_mammofed, "preprocess", image_directory, "--out", directory / "cleaned"),
    )
    consortium.add_hospital(HOSPITAL_NAME, image_directory)
    consortium.start_worker(HOSPITAL_NAME, thread_count=2).wait_for_output("is connected to")
    wait_for_index = partial(
        wait_for_endpoint, "hospitals/1/inventory/", lambda inventory: inventory["counts"]
    )
    yield "The first index", wait_for_index
    yield "`doctor`", partial(run_site_command, "doctor")
    yield "Accepting a study, until it is frozen", consortium.create_study_and_dataset

    study_path, steward = (
        f"studies/{consortium.study_id}/",
        consortium.steward_clients[HOSPITAL_NAME],
    )
    yield "A run of 3 rounds", lambda: consortium.wait_for_run(consortium.launch_run(rounds=3))
    yield "Registering its model", partial(consortium.post_json, "runs/1/register/", name="Model")
    yield "The model as ONNX", build_downloader(consortium.api, "models/1/as/onnx/")
    consortium.post_json("models/1/evaluations/", hospital=1)
    wait_for_evaluation = partial(
        wait_for_endpoint, "models/1/evaluations/", lambda page: page["results"][0]["result"]
    )
    yield "Evaluating it at a hospital", wait_for_evaluation
    model_file = directory / "model.safetensors"
    model_file.write_bytes(consortium.download_model(1))
    yield "`predict`", partial(run_mammofed, "predict", model_file, image_directory)
    launch_experiment = partial(
        consortium.post_json, f"datasets/{consortium.dataset_id}/experiment/", total_epochs=10
    )
    yield "Launching the paper's experiment", launch_experiment
    consortium.post_json("experiments/1/cancel/")

    image_count = consortium.get_json(f"{study_path}images/")["count"]
    decision = {"images": list(range(1, image_count + 1)), "action": "review", "ground": "other"}
    yield (
        "Sending every image to review",
        partial(consortium.post_json, f"{study_path}decisions/", **decision),
    )
    invitation_paths = re.findall(
        r"/invitations/\w{48}/",
        submit_form(steward, "/hospitals/1/members/", role="clinician").text,
    )
    clinician = httpx2.Client(base_url=consortium.url, trust_env=False)
    clinician.get(invitation_paths[0])
    submit_form(
        clinician, invitation_paths[0], username="clara", password1=PASSWORD, password2=PASSWORD
    )
    worklist_file = directory / "worklist.csv"
    worklist_arguments = [worklist_file, "--clinician", "clara"]
    yield (
        "`worklist write`",
        partial(run_site_command, "worklist", "write", *worklist_arguments, "--limit", image_count),
    )
    worklist_file.write_text(worklist_file.read_text().replace(",,,,image_", ",keep,,,image_"))
    yield (
        "`worklist read`, with every row decided",
        partial(run_site_command, "worklist", "read", *worklist_arguments),
    )

    yield (
        "The steward's image records, as CSV",
        build_downloader(steward, "/hospitals/1/records.csv"),
    )
    yield "The steward's audit trail, as CSV", build_downloader(steward, "/audit/?csv")
    yield "`export`", partial(run_site_command, "export", directory / "bundles")
    opt_out_file = directory / "opted-out.txt"
    opt_out_file.write_text("phantom-east-0001\n")
    yield "`opt-out`", partial(run_site_command, "opt-out", opt_out_file)
    for directory_name, description in (("hub", "the hub"), (HOSPITAL_NAME, "a hospital")):
        backup_file = directory / f"{directory_name}.zip"
        yield (
            f"`backup` of {description}",
            partial(run_mammofed, "backup", backup_file, "--home", directory / directory_name),
        )
        restore_backup = partial(
            run_mammofed, "restore", backup_file, "--home", directory / f"{directory_name}-again"
        )
        yield f"`restore` of {description}", restore_backup


def time_features(patient_count: int) -> dict[str, float]:
    durations = {}
    with tempfile.TemporaryDirectory() as directory, Consortium(Path(directory)) as consortium:
        image_directory = Path(directory, "images")
        write_hospital(image_directory, "phantom-east", seed=0, patient_count=patient_count)
        for title, run_feature in generate_features(consortium, image_directory):
            start_time = time.monotonic()
            run_feature()
            durations[title] = time.monotonic() - start_time
    return durations


@click.command(help=__doc__)
@click.option(
    "--patients", "patient_count", default=60, show_default=True, help="With four images each."
)
def main(patient_count: int) -> None:
    small_durations, large_durations = (
        time_features(patient_count),
        time_features(10 * patient_count),
    )
    click.echo(
        f"| In seconds | {4 * patient_count:,} images | {40 * patient_count:,} |\n|---|---|---|"
    )
    for title in small_durations:
        click.echo(f"| {title} | {small_durations[title]:.2f} | {large_durations[title]:.2f} |")


if __name__ == "__main__":
    main()
