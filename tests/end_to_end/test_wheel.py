import os
import re
import shutil
import subprocess
import sys

import httpx2

from tests.harness.docs import REPOSITORY_ROOT
from tests.harness.processes import BackgroundProcess, run_mammofed


def test_installed_wheel_serves_pages_and_assets_outside_the_checkout(
    hospitals, tmp_path, monkeypatch
):
    install_directory = tmp_path / "site"
    install_command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--target",
        install_directory,
    ]
    subprocess.run([*install_command, REPOSITORY_ROOT], check=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(install_directory), prepend=os.pathsep)
    settings_output = run_mammofed("manage", "diffsettings", MAMMOFED_HOME=tmp_path / "hub")
    assert f"ASSETS_ROOT = PosixPath('{install_directory / 'federation'}')" in settings_output

    shutil.copytree(hospitals / "north", tmp_path / "data" / "north")
    with BackgroundProcess(tmp_path / "log", "demo", "--data", "data", "--home", "home") as demo:
        url = re.search(r"mammofed is at (\S+)", demo.wait_for_output("Ctrl-C"))[1]
        with httpx2.Client(base_url=url, trust_env=False) as client:
            assets = re.findall(r'"(/static/[^"]+)"', client.get("/sign-in/").text)
            assert {client.get(asset).status_code for asset in assets} == {200}
