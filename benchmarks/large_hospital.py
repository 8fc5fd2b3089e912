"""Time reindexing and measure training memory at a hospital with 50,000 images.

The first index would take an hour, so the store is populated with copies of a few phantoms'
results, each under its own small placeholder file and a generated patient id.
"""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click

from benchmarks.peers.common import PeakMemoryMonitor
from federation.worker.store.database import FileRecord, Store
from federation.worker.store.scanning import list_files, preprocess_new_files
from preprocessing.phantoms import write_hospital
from preprocessing.settings import Settings
from tests.harness.consortium import Consortium
from tests.harness.waiting import wait_until


def populate_store(
    image_directory: Path, data_directory: Path, image_count: int, *, with_pixels: bool
) -> None:
    phantom_directory = data_directory.parent / "phantoms"
    write_hospital(phantom_directory, "phantom-east", seed=0, patient_count=5)
    rows = ["file,patient,birads"]
    with Store(data_directory) as store:
        files = list_files(phantom_directory, store, lambda *_: None)
        originals = [
            pair
            for pair in preprocess_new_files(files, phantom_directory, store, lambda *_: None)
            if not pair[1].findings
        ]
        for index in range(image_count):
            original, summary = originals[index % len(originals)]
            path = image_directory / f"{index // 400}" / f"p{index // 4}" / f"{index}.dcm"
            path.parent.mkdir(parents=True, exist_ok=True)
            content_hash = f"{index:064}"
            path.write_text(content_hash)
            file = FileRecord(
                str(path.relative_to(image_directory)),
                len(content_hash),
                path.stat().st_mtime_ns,
                content_hash,
            )
            header = replace(summary.header, patient_id=f"p{index // 4}", sop_uid=f"1.{index}")
            pixels = store.get_pixels(original.content_hash, Settings()) if with_pixels else None
            store.save_result(
                file, Settings(), replace(summary, header=header, pixel_hash=content_hash), pixels
            )
            rows.append(f"{file.path},{header.patient_id},{index // 4 % 5 + 1}")
    (image_directory / "labels.csv").write_text("\n".join(rows))


@click.command(help=__doc__)
@click.option("--images", "image_count", default=50_000, show_default=True)
@click.option("--train/--no-train", default=True, help="Training needs 7 GB of disk.")
def main(image_count: int, train: bool) -> None:
    with tempfile.TemporaryDirectory() as directory, Consortium(Path(directory)) as consortium:
        image_directory = consortium.directory / "images"
        image_directory.mkdir()
        (image_directory / "labels.csv").write_text("file,birads\n0.dcm,1")
        consortium.add_hospital("large", image_directory)
        populate_store(
            image_directory, consortium.directory / "large", image_count, with_pixels=train
        )
        worker = consortium.start_worker("large", thread_count=2)
        consortium.create_study_and_dataset()

        def is_indexed() -> bool:
            time.sleep(0.1)
            return consortium.get_json("hospitals/1/inventory/")["index"]["state"] == "done"

        for _ in range(3):
            wait_until(is_indexed, 600)
            start_time = time.monotonic()
            consortium.post_json("hospitals/1/inventory/")
            wait_until(is_indexed, 600)
            click.echo(f"Indexed again in {time.monotonic() - start_time:.1f} s.")
        if train:
            with PeakMemoryMonitor(lambda: [worker.process.pid]) as memory_monitor:
                run = consortium.wait_for_run(consortium.launch_run(rounds=1), timeout=3600)
            pixel_megabytes = image_count * 2 * Settings().size ** 2 / 1e6
            click.echo(
                f"A round on {pixel_megabytes:.0f} MB {run['state']} "
                f"in {memory_monitor.megabytes:.0f} MB."
            )


if __name__ == "__main__":
    main()
