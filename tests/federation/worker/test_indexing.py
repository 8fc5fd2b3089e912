import csv
import os
import shutil
from collections import Counter
from unittest.mock import Mock

import numpy as np
import pydicom
import pytest
from django.conf import settings
from django.db import connection
from PIL import Image as PillowImage

from federation.hospitals.services import issue_token
from federation.worker.handlers import indexing
from federation.worker.store import scanning
from federation.worker.store.database import Store
from studies.catalog.indexing import get_latest_index_job
from studies.catalog.models import Image


def read_label_rows(worker):
    with worker.site.settings.labels.open() as file:
        return list(csv.DictReader(file))


def get_pseudonyms():
    return set(Image.objects.filter(is_present=True).values_list("pseudonym", "patient", "exam"))


def test_only_counts_are_sent_before_a_study_is_accepted(federation):
    east_worker = federation.add_hospital()
    federation.create_study(east_worker, accepted=False)
    counts = east_worker.index_images()
    assert counts.codes == Counter(row["birads"][0] for row in read_label_rows(east_worker))
    assert (counts.images, counts.patients, Image.objects.count()) == (48, 12, 0)


def test_invalid_files_and_rows_are_counted_and_listed_in_the_local_report(federation):
    east_worker = federation.add_hospital()
    valid_path = east_worker.image_directory / read_label_rows(east_worker)[0]["file"]
    (east_worker.image_directory / "cut.dcm").write_bytes(valid_path.read_bytes()[:5000])
    (east_worker.image_directory / "notes.png").write_text("not a picture")
    with east_worker.site.settings.labels.open("a") as labels:
        labels.write("images/absent.dcm,P9,L,CC,2\n")

    counts = east_worker.index_images()

    assert (counts.images, counts.unmatched_rows) == (48, 1)
    assert counts.unreadable == {"damaged": 1, "not_an_image": 1}
    report = (east_worker.site.data_directory / "index-report.txt").read_text()
    assert all(name in report for name in ("cut.dcm", "notes.png", "line 50"))


def test_every_format_is_indexed(federation):
    east_worker = federation.add_hospital()
    rows = read_label_rows(east_worker)
    for row, suffix in zip(rows, ("png", "jpg", "tiff", "pgm"), strict=False):
        path = east_worker.image_directory / row["file"]
        pixels = pydicom.dcmread(path).pixel_array
        PillowImage.fromarray((pixels / pixels.max() * 255).astype(np.uint8)).save(
            path.with_suffix(f".{suffix}")
        )
        path.unlink()
        row["file"] = row["file"].replace(".dcm", f".{suffix}")
    with east_worker.site.settings.labels.open("w") as labels:
        csv.writer(labels).writerows([list(rows[0]), *(row.values() for row in rows)])
    counts = east_worker.index_images()
    assert (counts.images, counts.unreadable, counts.codes.get("none")) == (48, {}, None)


def test_a_moved_file_is_not_preprocessed_again_and_keeps_its_pseudonym(federation, monkeypatch):
    east_worker = federation.add_hospital()
    federation.create_study(east_worker)
    expected_pseudonyms = get_pseudonyms()
    (east_worker.image_directory / "images").rename(east_worker.image_directory / "moved")
    labels = east_worker.site.settings.labels
    labels.write_text(labels.read_text().replace("images/", "moved/"))
    preprocess_spy = Mock(wraps=scanning.process_many)
    monkeypatch.setattr(scanning, "process_many", preprocess_spy)
    east_worker.index_images()
    assert [path for call in preprocess_spy.call_args_list for path in call.args[0]] == []
    assert get_pseudonyms() == expected_pseudonyms


def test_pseudonyms_are_unchanged_after_a_second_enrolment(federation, users):
    east_worker = federation.add_hospital()
    federation.create_study(east_worker)
    expected_pseudonyms = get_pseudonyms()
    token = issue_token(hospital=east_worker.hospital, actor=users.coordinator).token
    federation.enrol_worker("east", token, east_worker.site.settings).index_images()
    assert get_pseudonyms() == expected_pseudonyms


def test_a_duplicate_is_excluded_and_its_labelled_original_is_not(federation):
    east_worker = federation.add_hospital()
    row = next(row for row in read_label_rows(east_worker) if row["birads"] == "1")
    shutil.copy(
        east_worker.image_directory / row["file"], east_worker.image_directory / "a-copy.dcm"
    )
    assert east_worker.index_images().reasons["duplicate"] == 1
    assert (
        "a-copy.dcm: duplicate"
        in (east_worker.site.data_directory / "index-report.txt").read_text()
    )


def test_a_missing_directory_fails_the_index_job_and_preserves_the_records(federation):
    east_worker = federation.add_hospital()
    federation.create_study(east_worker)
    shutil.rmtree(east_worker.image_directory / "images")
    east_worker.index_images()
    assert "cannot find its images" in get_latest_index_job(east_worker.hospital).explanation
    assert len(get_pseudonyms()) == 48


def test_no_identifier_is_sent_to_the_hub(federation):
    marker = "ZEBRA"
    east_worker = federation.add_hospital()
    rows = read_label_rows(east_worker)
    for row in rows:
        path = east_worker.image_directory / row["file"]
        row["patient"] += marker
        row["file"] = f"{marker}/{marker}{path.name}"
        dicom = pydicom.dcmread(path)
        dicom.PatientID = row["patient"]
        dicom.PatientName = dicom.AccessionNumber = dicom.InstitutionName = marker
        (east_worker.image_directory / marker).mkdir(exist_ok=True)
        dicom.save_as(east_worker.image_directory / row["file"])
        path.unlink()
    (east_worker.image_directory / marker / f"{marker}.dcm").write_text(marker)
    with east_worker.site.settings.labels.open("w") as labels:
        csv.writer(labels).writerows([list(rows[0]), *(row.values() for row in rows)])

    assert (
        federation.complete_run(federation.launch_run(east_worker, rounds=1)).state == "completed"
    )

    with connection.cursor() as cursor:
        database_dump = ""
        for name in connection.introspection.table_names():
            cursor.execute(f'SELECT * FROM "{name}"')
            database_dump += str(cursor.fetchall())
    assert Image.objects.first().pseudonym in database_dump
    assert marker not in database_dump
    files = [path for path in settings.FILES_ROOT.rglob("*") if path.is_file()]
    assert not [path for path in files if marker.encode() in path.read_bytes()]


def test_the_index_is_recomputed_only_after_an_input_changes(federation, monkeypatch):
    east_worker = federation.add_hospital()
    federation.create_study(east_worker)
    match_spy = Mock(wraps=indexing.match_labels)
    monkeypatch.setattr(indexing, "match_labels", match_spy)
    initial_counts = east_worker.index_images()
    data_directory = east_worker.site.data_directory
    labels = east_worker.site.settings.labels
    match_spy.assert_not_called()

    def edit_labels():
        """Edit the label table without changing its size or mtime."""
        file_stat = labels.stat()
        labels.write_bytes(labels.read_bytes().replace(b",CC,2", b",CC,4"))
        os.utime(labels, ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))

    def clear_catalog():
        with Store(data_directory) as store:
            store.delete_entries(entry.image for entry in store.list_entries())

    changes = [
        edit_labels,
        clear_catalog,
        (data_directory / "index-report.txt").unlink,
        next((east_worker.image_directory / "images").rglob("*.dcm")).unlink,
    ]
    for change_count, apply_change in enumerate(changes, 1):
        apply_change()
        assert east_worker.index_images() != initial_counts
        assert (
            east_worker.index_images() != initial_counts
        )  # The second result comes from the cache.
        assert match_spy.call_count == change_count
    assert Image.objects.filter(is_present=True).count() == initial_counts.images - 1


@pytest.mark.parametrize("has_current_key", [False, True])
def test_a_cached_index_in_another_format_is_a_cache_miss(federation, has_current_key):
    east_worker = federation.add_hospital()
    east_worker.index_images()
    cache_path = east_worker.site.data_directory / "last-index"
    key = cache_path.read_text().splitlines()[0] if has_current_key else "0" * 64
    cache_path.write_text(key + '\n{"obsolete": true}')
    assert east_worker.index_images().images == 48
    assert "obsolete" not in cache_path.read_text()
