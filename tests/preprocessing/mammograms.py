"""A synthetic breast with a known mask, and helpers that write it to image files."""

import cv2
import imagecodecs
import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

ENCODERS = {
    uid.JPEGLosslessSV1: lambda values: imagecodecs.jpeg8_encode(
        values, lossless=True, bitspersample=8 * values.itemsize
    ),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda values: imagecodecs.jpeg2k_encode(values, codecformat="j2k"),
    uid.HTJ2KLossless: lambda values: imagecodecs.htj2k_encode(values, reversible=True),
}
LOSSLESS_SYNTAXES = [*uid.UncompressedTransferSyntaxes, uid.RLELossless, *ENCODERS]


def generate_breast(rows=320, columns=256, depth=0.6):
    """Return intensities from 0 to 1: chest wall on the left, dim skin line, an upper mass."""
    y, x = np.mgrid[:rows, :columns]
    radius = np.hypot((y - rows / 2 + 0.5) / (0.4 * rows), x / (depth * columns))
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(size=x.shape), (0, 0), 2)
    tissue = 0.06 + (0.5 + 0.2 * texture) * np.sqrt(np.clip(1 - radius**2, 0, 1))
    mass = np.hypot(y - 0.35 * rows, x - 0.2 * columns) < 0.03 * rows
    return np.where(radius < 1, tissue + 0.25 * mass, 0)


def quantise_image(image, bits=12):
    return np.rint(image * (2**bits - 1)).astype(np.uint8 if bits == 8 else np.uint16)


def write_raster(path, image, bits=8):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(quantise_image(image, bits)).save(path)
    return path


def build_dataset(**elements):
    dataset = Dataset()
    dataset.update({keyword: value for keyword, value in elements.items() if value is not None})
    return dataset


def build_lut(entries, bits, first=0, byte_order="<"):
    table = build_dataset()
    table.add_new("LUTDescriptor", "US", [len(entries) % 2**16, first % 2**16, bits])
    table.add_new("LUTData", "OW", np.rint(entries).astype(f"{byte_order}u2").tobytes())
    return table


def write_dicom(path, values=None, *, syntax=uid.ExplicitVRLittleEndian, **elements):
    """Write `values` to `path`, by default as 12 bits with a full-range window.

    `elements` override the defaults, and a value of None removes an element.
    """
    values = np.ascontiguousarray(quantise_image(generate_breast()) if values is None else values)
    defaults = {
        "SOPClassUID": uid.DigitalMammographyXRayImageStorageForPresentation,
        "SOPInstanceUID": "1.2.3.4",
        "Modality": "MG",
        "Rows": values.shape[0],
        "Columns": values.shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 8 * values.itemsize,
        "BitsStored": 12,
        "PixelRepresentation": int(values.dtype.kind == "i"),
        "WindowCenter": 2048,
        "WindowWidth": 4096,
        "PixelData": (values.byteswap() if syntax == uid.ExplicitVRBigEndian else values).tobytes(),
    }
    dataset = build_dataset(**defaults | elements)
    if "PixelData" in dataset and values.itemsize == 1:
        dataset["PixelData"].VR = "OB"
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    if syntax == uid.RLELossless:
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.compress(syntax, encoding_plugin="pydicom")
    elif syntax in ENCODERS and "PixelData" not in elements:
        stream = bytes(ENCODERS[syntax](values.view(f"u{values.itemsize}")))
        dataset.PixelData = encapsulate([stream], fragments_per_frame=2)
    dataset.save_as(path, enforce_file_format=True)
    return path


def compute_mean_difference(first, second):
    """Return the mean absolute difference of the images of `first` and `second`, from 0 to 1."""
    return np.abs(first.image.astype(float) - second.image).mean() / 65535


def compute_dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())
