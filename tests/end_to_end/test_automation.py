"""The script in docs/api.md, against a hub with two web processes and a long-polling worker."""

import shlex
import shutil
import subprocess
import sys

import pytest

from preprocessing.phantoms import write_hospital
from tests.harness.consortium import Consortium, submit_form
from tests.harness.docs import read_code_block
from tests.harness.processes import build_environment
from tests.harness.waiting import wait_until
from training.model_file import load_model


@pytest.fixture(scope="module")
def consortium(tmp_path_factory):
    directory = tmp_path_factory.mktemp("automation")
    write_hospital(directory / "images", "phantom-east", seed=1, patient_count=12)
    with Consortium(directory, MAMMOFED_WEB_PROCESSES=2) as consortium:
        variables = build_environment(
            HUB=consortium.url, TOKEN=consortium.token, no_proxy="127.0.0.1"
        )
        command = [sys.executable, "-u", "-c", read_code_block("api.md", "python"), "east"]
        script = subprocess.Popen(
            command, env=variables, cwd=directory, stdout=subprocess.PIPE, text=True
        )
        consortium.callback(script.kill)
        token = shlex.split(script.stdout.readline())[4]
        consortium.enrol_hospital(
            "east", token, directory / "images", "--min-patients", 2, "--https-only"
        )
        consortium.start_worker("east")
        submit_form(consortium.steward_clients["east"], "/hospitals/1/studies/1/accept/")
        assert script.wait(240) == 0
        yield consortium


def test_documented_script_trains_and_downloads_a_model(consortium):
    assert load_model(consortium.directory / "model.safetensors")[1].input_size == 256
    assert sum("web_server" in line for line in consortium.hub.list_children().values()) == 2


def test_worker_receives_job_notifications_by_long_polling(consortium):
    log = consortium.workers["east"].log.read_text()
    assert "by long-polling" in log
    assert log.count("is done") > 2 * log.count("without a notification")


def test_new_files_and_label_changes_are_indexed_without_a_restart(consortium):
    def get_inventory_counts():
        return consortium.get_json("hospitals/1/inventory/")["counts"]

    image_directory = consortium.directory / "images"
    shutil.copy(next((image_directory / "images").iterdir()), image_directory / "late.dcm")
    assert wait_until(lambda: get_inventory_counts()["images"] == 49, 60)
    with (image_directory / "labels.csv").open("a") as labels_file:
        labels_file.write("nowhere.dcm,nobody,L,CC,2\n")
    assert wait_until(lambda: get_inventory_counts()["unmatched_rows"] == 1, 60)
