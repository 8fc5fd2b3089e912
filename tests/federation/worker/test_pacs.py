"""The C-STORE server, with DCMTK's command-line clients as the PACS."""

import subprocess

import pydicom
import pytest
from click.testing import CliRunner

from federation.cli import main
from federation.common.ports import find_free_port
from federation.worker.config import load_config
from federation.worker.pacs import start_pacs_server


@pytest.fixture
def start_receiver(federation):
    east_worker = federation.add_hospital()
    port = find_free_port()
    servers = []

    def start_server(*options):
        arguments = ["pacs", "--listen", f"127.0.0.1:{port}", "--allow", "PACS", *options]
        assert (
            CliRunner()
            .invoke(main, [*arguments, "--home", str(east_worker.site.data_directory)])
            .exit_code
            == 0
        )
        servers.append(
            start_pacs_server(
                load_config(east_worker.site.data_directory).pacs, east_worker.site.data_directory
            )
        )
        return east_worker, port

    yield start_server
    for server in servers:
        server.shutdown()


def run_dcmtk(program, port, *arguments, calling_title="PACS", called_title="MAMMOFED"):
    # Use an absolute path, because pynetdicom installs programs with the same names.
    command = [
        f"/usr/bin/{program}",
        "-aet",
        calling_title,
        "-aec",
        called_title,
        "127.0.0.1",
        str(port),
        *arguments,
    ]
    return subprocess.run(command, capture_output=True).returncode == 0


def test_only_allowed_ae_titles_are_accepted(start_receiver):
    _, port = start_receiver("--from", "127.0.0.0/8")
    assert run_dcmtk("echoscu", port)
    assert not run_dcmtk("echoscu", port, calling_title="OTHER")
    assert not run_dcmtk("echoscu", port, called_title="OTHER")


def test_only_allowed_addresses_are_accepted(start_receiver):
    assert not run_dcmtk("echoscu", start_receiver("--from", "192.0.2.0/24")[1])


def test_received_images_are_stored_immediately_and_indexed(start_receiver, federation, tmp_path):
    east_worker, port = start_receiver()
    expected_counts = east_worker.index_images()
    patient_paths = [
        path.rename(tmp_path / path.name)
        for path in (east_worker.image_directory / "images").glob("*0002*")
    ]
    table_path = east_worker.image_directory / "labels.csv"
    rows = [line.partition(",")[2] for line in table_path.read_text().splitlines(keepends=True)]
    # Match by patient, laterality and view, because C-STORE does not transfer file names.
    table_path.write_text("".join(rows))
    subprocess.run(["/usr/bin/dcmcjpeg", patient_paths[0], patient_paths[0]], check=True)

    assert run_dcmtk("storescu", port, "--propose-lossless", *patient_paths, patient_paths[1])
    datasets = [
        pydicom.dcmread(path) for path in (east_worker.site.data_directory / "received").iterdir()
    ]
    compression_flags = [image.file_meta.TransferSyntaxUID.is_compressed for image in datasets]
    assert sorted(compression_flags) == [False, False, False, True]
    assert east_worker.index_images() == expected_counts


def test_an_image_that_cannot_be_stored_is_not_acknowledged(start_receiver):
    east_worker, port = start_receiver()
    (east_worker.site.data_directory / "received").touch()
    assert not run_dcmtk("storescu", port, next((east_worker.image_directory / "images").iterdir()))
