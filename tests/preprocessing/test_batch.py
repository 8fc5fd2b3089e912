"""Batch processing and the `preprocess` command."""

import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path, PosixPath

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from federation.commands.preprocess import preprocess_images
from preprocessing import process_pool
from preprocessing.batch import find_images, process_many
from preprocessing.pipeline import process
from preprocessing.reasons import Unreadable
from preprocessing.report import ReportWriter
from preprocessing.settings import Settings
from tests.preprocessing.mammograms import generate_breast, write_dicom, write_raster


class CrashingPath(PosixPath):
    """Exits the process that opens it, to simulate a codec crash."""

    def open(self, *args, **kwargs):
        os._exit(1)


class HangingPath(PosixPath):
    """Holds the GIL indefinitely when opened, to simulate a codec that hangs."""

    def open(self, *args, **kwargs):
        sum(range(2**62))


def get_output_mtimes(output_directory):
    return {path.name: path.stat().st_mtime_ns for path in output_directory.glob("*.png")}


def run_preprocess(input_path, output_directory):
    cli_result = CliRunner().invoke(
        preprocess_images, [str(input_path), "--out", str(output_directory), "--jobs", "1"]
    )
    assert (cli_result.exit_code, cli_result.stdout) == (0, "")
    lines = map(json.loads, (output_directory / "report.jsonl").read_text().splitlines())
    return {line["file"]: line for line in lines}


def test_find_images_ignores_only_known_non_image_names(tmp_path):
    images = ["1.2.840.113", "IM0001", "a/b/c.DCM", "a/d.png"]
    for name in [*images, "DICOMDIR", "labels.csv", "a/t.XLSX", "._d.png", ".cache/e.png"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / name for name in images]
    assert find_images(tmp_path / "IM0001") == [tmp_path / "IM0001"]


def test_results_are_ordered_and_a_crash_affects_only_its_file(tmp_path):
    paths = [
        write_raster(tmp_path / f"{index}.png", generate_breast(400 - 20 * index))
        for index in range(12)
    ]
    paths[3] = CrashingPath(paths[3])
    results = list(process_many(paths, Settings(), jobs=2))
    assert [path for path, _ in results] == paths
    assert results.pop(3)[1].unreadable is Unreadable.DECODER_CRASHED
    assert all(np.array_equal(result.image, process(path).image) for path, result in results)


def test_timeout_affects_only_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr(process_pool, "FILE_TIMEOUT_SECONDS", 2)
    (tmp_path / "empty").touch()
    paths = [HangingPath(tmp_path / "empty"), tmp_path / "empty"]
    causes = [result.unreadable for _, result in process_many(paths, Settings(), jobs=1)]
    assert causes == [Unreadable.DECODER_CRASHED, Unreadable.NOT_AN_IMAGE]


def test_unlistable_directory_is_reported_as_unreadable(tmp_path, monkeypatch):
    (tmp_path / "locked").mkdir()
    scandir = os.scandir

    def scan_directory_or_raise(directory):
        if Path(directory).name == "locked":
            raise PermissionError(13, "Permission denied", directory)
        return scandir(directory)

    monkeypatch.setattr(os, "scandir", scan_directory_or_raise)
    causes = {path.name: process(path).unreadable for path in find_images(tmp_path)}
    assert causes == {"locked": Unreadable.NO_ACCESS}


def test_closing_the_generator_kills_its_workers(tmp_path):
    initial_state = set(multiprocessing.active_children())
    results = process_many([write_dicom(tmp_path / "a")] * 1000, Settings(), jobs=2)
    next(results)
    children = set(multiprocessing.active_children()) - initial_state
    results.close()
    assert [child.is_alive() for child in children] == [False, False]


def test_workers_exit_when_the_parent_is_killed(tmp_path):
    script = (
        "import os, pathlib, sys\n"
        "from preprocessing.batch import Settings, process_many\n"
        "for _ in process_many([pathlib.Path(sys.argv[1])] * 1000, Settings(), 2):\n"
        "    os.kill(os.getpid(), 9)"
    )
    # The workers inherit the output pipes, so `run` returns only after they all exit.
    parent = subprocess.run(
        [sys.executable, "-c", script, write_dicom(tmp_path / "a")],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        timeout=30,
    )
    assert (parent.returncode, parent.stderr) == (-9, b"")


def test_the_command_writes_images_masks_and_a_report(tmp_path):
    input_path, output_directory = tmp_path / "in", tmp_path / "out"
    write_raster(input_path / "a.png", 1 - np.fliplr(generate_breast()))
    write_dicom(input_path / "1.2.3", ImageLaterality="L", ViewPosition="CC")
    shutil.copy(input_path / "1.2.3", input_path / "copy.dcm")
    (input_path / "broken.dcm").write_text("nothing")

    report = run_preprocess(input_path, output_directory)

    assert {name: (line["status"], line["reasons"]) for name, line in report.items()} == {
        "1.2.3": ("ok", []),
        "a.png": ("ok", []),
        "broken.dcm": ("excluded", ["unreadable"]),
        "copy.dcm": ("excluded", ["duplicate"]),
    }
    assert (report["1.2.3"]["side"], report["1.2.3"]["view"]) == ("L", "CC")
    assert (report["a.png"]["inverted"], report["a.png"]["flipped"]) == (True, True)
    expected = process(input_path / "1.2.3")
    assert np.array_equal(Image.open(output_directory / "1.2.3.png"), expected.image)
    assert np.array_equal(Image.open(output_directory / "1.2.3.mask.png"), expected.mask * 255)


def test_outputs_never_overwrite_inputs_or_each_other(tmp_path):
    names = ["a.png", "a.mask.tif", "a.tif", "sub/A.png"]
    paths = [
        write_raster(tmp_path / name, generate_breast(200 + index))
        for index, name in enumerate(names)
    ]
    contents = [path.read_bytes() for path in paths]

    report = run_preprocess(tmp_path, tmp_path)

    outputs = {line[key].lower() for line in report.values() for key in ("image", "mask")}
    assert len(outputs) == 8
    assert run_preprocess(tmp_path, tmp_path) == report
    assert [path.read_bytes() for path in paths] == contents


def test_second_run_processes_only_changed_files(tmp_path):
    input_path, output_directory = tmp_path / "in", tmp_path / "out"
    for index, name in enumerate(["changed", "cut", "lost", "same"]):
        write_raster(input_path / f"{name}.png", generate_breast(200 + index))
    run_preprocess(input_path, output_directory)
    initial_state = get_output_mtimes(output_directory)

    write_raster(input_path / "changed.png", generate_breast(300))
    (input_path / "cut.png").write_bytes((input_path / "cut.png").read_bytes()[:500])
    (output_directory / "lost.mask.png").unlink()
    report = run_preprocess(input_path, output_directory)

    assert {
        name for name, _ in get_output_mtimes(output_directory).items() & initial_state.items()
    } == {
        "same.png",
        "same.mask.png",
    }
    assert list(report.items()) == list(run_preprocess(input_path, tmp_path / "fresh").items())
    assert (
        get_output_mtimes(output_directory).keys() == get_output_mtimes(tmp_path / "fresh").keys()
    )


def test_changed_settings_invalidate_the_outputs(tmp_path):
    path, output_directory = write_dicom(tmp_path / "a"), tmp_path / "out"
    for size, unchanged_count in [(64, 0), (64, 1), (32, 0)]:
        with ReportWriter(path, output_directory, Settings(size)) as report:
            list(report.process_files())
        assert (report.unchanged_count, Image.open(output_directory / "a.png").size) == (
            unchanged_count,
            (size, size),
        )


def test_output_names_are_stable_and_duplicates_are_recomputed(tmp_path):
    input_path, output_directory = tmp_path / "in", tmp_path / "out"

    def get_names_and_duplicates():
        lines = run_preprocess(input_path, output_directory).items()
        return {name: (line["image"], "duplicate" in line["reasons"]) for name, line in lines}

    write_raster(input_path / "b/x.png", generate_breast())
    assert get_names_and_duplicates() == {"b/x.png": ("x.png", False)}
    write_raster(input_path / "a/x.png", generate_breast())
    assert get_names_and_duplicates() == {"a/x.png": ("x-2.png", False), "b/x.png": ("x.png", True)}
    (input_path / "a/x.png").unlink()
    assert get_names_and_duplicates() == {"b/x.png": ("x.png", False)}


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_run_resumes(tmp_path, stop_signal):
    input_path, output_directory = tmp_path / "in", tmp_path / "out"
    for index in range(30):
        write_raster(input_path / f"{index:02}/x.png", generate_breast(200 + index % 29))
    script = "from federation.commands.preprocess import preprocess_images; preprocess_images()"
    arguments = [sys.executable, "-c", script, input_path, "--out", output_directory, "--jobs", "1"]
    with subprocess.Popen(arguments, cwd=Path(__file__).parents[2]) as run:
        while run.poll() is None and not (output_directory / "x-2.png").exists():
            time.sleep(0.001)
        run.send_signal(stop_signal)
    first_mtime = get_output_mtimes(output_directory)["x.png"]
    with (output_directory / ".ledger.jsonl").open("a") as ledger:
        ledger.write('{"source": "cut sho')

    assert run_preprocess(input_path, output_directory) == run_preprocess(
        input_path, tmp_path / "fresh"
    )
    assert (
        get_output_mtimes(output_directory)["x.png"],
        len(get_output_mtimes(output_directory)),
    ) == (first_mtime, 60)


def test_output_directory_is_locked_during_a_run(tmp_path):
    path, output_directory = write_dicom(tmp_path / "a"), tmp_path / "out"
    with ReportWriter(path, output_directory, Settings()):
        cli_result = CliRunner().invoke(
            preprocess_images, [str(path), "--out", str(output_directory)]
        )
    assert (cli_result.exit_code, "Another run" in cli_result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("input_name", "output_name", "message"),
    [("empty", "out", "contains no DICOM"), ("a.dcm", "a.dcm/out", "choose another directory")],
)
def test_command_reports_empty_input_and_unwritable_output(
    tmp_path, input_name, output_name, message
):
    (tmp_path / "empty").mkdir()
    write_dicom(tmp_path / "a.dcm")
    cli_result = CliRunner().invoke(
        preprocess_images, [str(tmp_path / input_name), "--out", str(tmp_path / output_name)]
    )
    assert cli_result.exit_code == 1
    assert message in cli_result.stderr
