"""Write the operator-supplied inputs: phantom images, label tables, certificates, a backbone."""

import csv
import shutil
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import pydicom
import safetensors.numpy
import trustme

from preprocessing.phantoms import write_hospital
from tests.rig.docs import ROOT as RELEASE_CHECKOUT
from tests.training.published import published_resnet

PATIENT_COUNTS = {"east": 15, "north": 12, "west": 5}
OPTED_OUT_PATIENT = "0003"
PACS_PATIENT = "0015"
LETTER_CODES = {"0": "A", "1": "N", "2": "B", "3": "P", "4": "S", "5": "M", "6": "K"}
SIDE_CODES = {"L": "G", "R": "D"}
GREY_LEVEL_COUNT = 32
BACKBONE_PERIOD = 1021  # A prime, so that neighbouring filters differ.


def write_inputs(directory):
    rows = {name: write_images(directory / name, name) for name in PATIENT_COUNTS}
    for name in ("north", "west"):
        write_csv_table(directory / name / "labels.csv", rows[name])

    (directory / "pacs").mkdir()
    for path in (directory / "east").glob(f"*-{PACS_PATIENT}_*.dcm"):
        shutil.move(path, directory / "pacs")
    east_rows = [row for row in rows["east"] if PACS_PATIENT not in row["patient"]]
    write_workbook(directory / "east-labels.xlsx", east_rows)
    opt_out_list = f"Patient ID,Prénom\n{OPTED_OUT_PATIENT},Zoé\n"
    (directory / "east-opt-outs.csv").write_text(opt_out_list, encoding="cp1252")
    (directory / "east" / "truncated-0001_R_CC.dcm").write_bytes(b"not an image")

    (directory / "samples").mkdir()
    for name in PATIENT_COUNTS:
        for path in sorted((directory / name).glob("phantom-*.dcm"))[:2]:
            shutil.copy(path, directory / "samples")
    (directory / "samples" / "truncated.dcm").write_bytes(b"not an image")

    authority = trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")  # trustme's certificates expire in 3000.
    certificate.private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
    shutil.copy(RELEASE_CHECKOUT / "tests/federation/engines/toy.py", directory / "engine.py")


def write_images(directory, hospital):
    """Write both right-breast views of each patient to `directory`; return the label rows."""
    directory.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as temporary_name:
        source = Path(temporary_name)
        write_hospital(source, f"phantom-{hospital}", seed=1, patients=PATIENT_COUNTS[hospital])
        with (source / "labels.csv").open() as table:
            rows = [row for row in csv.DictReader(table) if row["side"] == "R"]
        for row in rows:
            dataset = pydicom.dcmread(source / row["file"])
            reduce_image(dataset)
            row["file"] = Path(row["file"]).name
            dataset.save_as(directory / row["file"])
    return rows


def reduce_image(dataset):
    """Halve the resolution of `dataset` and quantise its pixels, to improve compression."""
    pixels = dataset.pixel_array[::2, ::2]
    step = int(dataset.WindowWidth) // GREY_LEVEL_COUNT
    air = pixels.max() if dataset.PhotometricInterpretation == "MONOCHROME1" else pixels.min()
    quantised = air + np.trunc((pixels.astype(float) - air) / step) * step
    dataset.set_pixel_data(
        quantised.astype(pixels.dtype),
        dataset.PhotometricInterpretation,
        dataset.BitsStored,
        generate_instance_uid=False,
    )
    for keyword in ("ImagerPixelSpacing", "NominalScannedPixelSpacing"):
        if keyword in dataset:
            dataset[keyword].value = [2 * spacing for spacing in dataset[keyword].value]
    dataset.StudyDate = "20000201"


def write_csv_table(path, rows):
    with path.open("w", newline="") as table:
        writer = csv.DictWriter(table, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def write_workbook(path, rows):
    """Write `rows` to the workbook `path`, which requires the table options of hospital `east`."""
    workbook = openpyxl.Workbook()
    draft = workbook.active
    draft.title = "Draft"
    draft.append(["File Name", "Patient ID", "Side", "View", "Study date", "BI-RADS"])
    final = workbook.create_sheet("Final")
    final.append(["File Name", "Sein", "Study date", "Lecture"])
    for row in rows:
        draft.append([row["file"], row["patient"], row["side"], row["view"], "2000-02-01", 1])
        final.append(
            [row["file"], SIDE_CODES[row["side"]], "01/02/2000", LETTER_CODES[row["birads"]]]
        )
    workbook.save(path)


def write_backbone(directory):
    """Write a ResNet-18 to `directory`, with periodic seeded kernels so 45 MB compress to kB."""
    published_resnet(directory)
    path = directory / "model.safetensors"
    tensors = safetensors.numpy.load_file(path)
    generator = np.random.default_rng(0)
    for name, tensor in sorted(tensors.items()):
        if tensor.ndim == 4:
            pattern = generator.normal(0, tensor[0].size ** -0.5, BACKBONE_PERIOD)
            tensors[name] = np.resize(pattern - pattern.mean(), tensor.shape).astype(np.float32)
        elif name.endswith((".weight", ".running_var")):
            # A gain that varied by channel would break the period when BatchNorm is folded in.
            tensors[name] = np.ones_like(tensor)
    safetensors.numpy.save_file(tensors, path)
