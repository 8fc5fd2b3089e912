"""Measure time and memory for one full-size mammogram, against a naive pipeline and decoding.

The tasks run interleaved on one thread, and the medians are printed as Markdown tables.
"""

import statistics
import subprocess
import sys
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import cv2
import imagecodecs
import numpy as np
import pydicom
import torch
from PIL import Image
from pydicom import uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.pixels.processing import apply_modality_lut, apply_voi_lut
from torch import nn

from preprocessing.arrays import UInt16Image
from preprocessing.pipeline import process

ROW_COUNT, COLUMN_COUNT = 4096, 3328
UNCOMPRESSED = "Uncompressed DICOM"
# Prints the peak RSS of a new process. `ru_maxrss` would inherit the parent process's peak.
_PEAK_MEMORY_SCRIPT = """
import pathlib, re, sys, cv2
from preprocessing.pipeline import process
cv2.setNumThreads(1)
process(pathlib.Path(sys.argv[1]))
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


@dataclass(frozen=True)
class EncodedImage:
    """The mammogram's file in one format, and the minimal call that decodes its pixels."""

    path: Path
    decode: Callable[[], Any]


class PublishedUNet(nn.Module):
    """An untrained U-Net with three levels of 32, 64 and 128 channels.

    Only the first layer has 7 x 7 kernels, which is the interpretation of the published
    architecture with the lower computational cost.
    """

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                _build_conv_block(1, 32, 7),
                _build_conv_block(32, 64, 3),
                _build_conv_block(64, 128, 3),
            ]
        )
        self.upsample = nn.ModuleList(
            [nn.ConvTranspose2d(2 * channels, channels, 2, stride=2) for channels in (64, 32)]
        )
        self.up = nn.ModuleList(
            [_build_conv_block(2 * channels, channels, 3) for channels in (64, 32)]
        )
        self.out = nn.Conv2d(32, 1, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        levels = [self.down[0](image)]
        for block in self.down[1:]:
            levels.append(block(nn.functional.max_pool2d(levels[-1], 2)))
        features = levels.pop()
        for upsample, block in zip(self.upsample, self.up, strict=True):
            features = block(torch.cat([upsample(features), levels.pop()], 1))
        return torch.sigmoid(self.out(features))


def _build_conv_block(in_channels: int, out_channels: int, kernel_size: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, padding="same"),
        nn.ReLU(),
        nn.Conv2d(out_channels, out_channels, 3, padding="same"),
        nn.ReLU(),
    )


@torch.inference_mode()
def run_naive_pipeline(path: Path, network: nn.Module) -> Any:
    dataset = pydicom.dcmread(path)
    windowed = apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset)
    resized = (
        cv2.resize(windowed, (512, 512), interpolation=cv2.INTER_AREA).astype(np.float32) / 4095
    )
    return resized * (network(torch.from_numpy(resized)[None, None])[0, 0].numpy() > 0.5)


def generate_mammogram() -> UInt16Image:
    """Return a 12-bit image, with noise so that it compresses no better than a real mammogram."""
    rng = np.random.default_rng(0)
    y, x = np.ogrid[:ROW_COUNT, :COLUMN_COUNT]
    thickness = np.sqrt(
        np.clip(1 - (y / ROW_COUNT - 0.5) ** 2 / 0.2 - (x / COLUMN_COUNT) ** 2 / 0.5, 0, 1)
    )
    glands = cv2.resize(
        rng.normal(size=(64, 52)), (COLUMN_COUNT, ROW_COUNT), interpolation=cv2.INTER_CUBIC
    )
    tissue = 300 + thickness * (2000 + 200 * glands) + rng.normal(0, 20, (ROW_COUNT, COLUMN_COUNT))
    return np.where(thickness > 0, tissue, 0).astype(np.uint16)


def write_dicom(
    path: Path, pixels: UInt16Image, syntax: uid.UID, stream: bytes | None = None
) -> Path:
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = uid.DigitalMammographyXRayImageStorageForPresentation
    dataset.Modality, dataset.PatientOrientation = "MG", ["A", "R"]
    dataset.RescaleSlope, dataset.RescaleIntercept = 1, 0
    dataset.WindowCenter, dataset.WindowWidth = 2048, 4096
    dataset.file_meta = FileMetaDataset()
    dataset.set_pixel_data(pixels, "MONOCHROME2", 12)
    dataset.file_meta.TransferSyntaxUID = syntax
    if stream:
        dataset.PixelData = encapsulate([stream])
        dataset["PixelData"].VR = "OB"
    dataset.save_as(path, enforce_file_format=True)
    return path


def encode_rle(pixels: UInt16Image) -> bytes:
    """Encode `pixels` as DICOM RLE (PS3.5 Annex G).

    pydicom's encoder is pure Python, and would take longer than the benchmark itself.
    """
    high, low = (
        imagecodecs.packbits_encode(plane.astype(np.uint8)) for plane in (pixels >> 8, pixels)
    )
    high += bytes(len(high) % 2)
    return np.array([2, 64, 64 + len(high), *[0] * 13], "<u4").tobytes() + high + low


def write_encoded_images(directory: Path, pixels: UInt16Image) -> dict[str, EncodedImage]:
    codecs: dict[str, tuple[uid.UID, Callable[..., Any], Callable[..., Any]]] = {
        "RLE": (
            uid.RLELossless,
            encode_rle,
            partial(imagecodecs.dicomrle_decode, dtype="u2"),
        ),
        "JPEG, 12-bit lossy": (
            uid.JPEGExtended12Bit,
            partial(imagecodecs.jpeg8_encode, level=90, bitspersample=12),
            imagecodecs.jpeg8_decode,
        ),
        "JPEG lossless": (
            uid.JPEGLosslessSV1,
            partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=12),
            imagecodecs.jpeg8_decode,
        ),
        "JPEG-LS": (uid.JPEGLSLossless, imagecodecs.jpegls_encode, imagecodecs.jpegls_decode),
        "JPEG 2000": (
            uid.JPEG2000Lossless,
            partial(imagecodecs.jpeg2k_encode, codecformat="j2k", bitspersample=12),
            imagecodecs.jpeg2k_decode,
        ),
        "HTJ2K": (
            uid.HTJ2KLossless,
            partial(imagecodecs.htj2k_encode, reversible=True),
            imagecodecs.htj2k_decode,
        ),
    }
    uncompressed = write_dicom(directory / "plain", pixels, uid.ExplicitVRLittleEndian)
    deflated = write_dicom(directory / "deflated", pixels, uid.DeflatedExplicitVRLittleEndian)
    encoded_images = {
        UNCOMPRESSED: EncodedImage(uncompressed, uncompressed.read_bytes),
        "Deflated": EncodedImage(deflated, partial(zlib.decompress, zlib.compress(pixels.data))),
    }
    for name, (syntax, encode, decode) in codecs.items():
        stream = bytes(encode(pixels))
        encoded_images[name] = EncodedImage(
            write_dicom(directory / name, pixels, syntax, stream), partial(decode, stream)
        )
    png, tiff = directory / "a.png", directory / "a.tif"
    Image.fromarray(pixels).save(png, compress_level=1)
    Image.fromarray(pixels).save(tiff, compression="tiff_lzw")
    return encoded_images | {
        "16-bit PNG": EncodedImage(png, partial(imagecodecs.png_decode, png.read_bytes())),
        "16-bit TIFF, LZW": EncodedImage(tiff, partial(imagecodecs.tiff_decode, tiff.read_bytes())),
    }


def compute_model_input(path: Path) -> UInt16Image:
    result = process(path)
    if result.image is None:
        raise click.ClickException(f"{path.name} has no output image: {result.findings}")
    return result.image


def measure_median_durations(
    tasks: dict[tuple[str, str], Callable[[], Any]],
    repetition_count: int,
    clock: Callable[[], float],
) -> dict[tuple[str, str], float]:
    """Return the median milliseconds of each of `tasks`, excluding one warm-up repetition."""
    samples: dict[tuple[str, str], list[float]] = {name: [] for name in tasks}
    for _ in range(1 + repetition_count):
        for name, task in tasks.items():
            start = clock()
            task()
            samples[name].append(1000 * (clock() - start))
    return {name: statistics.median(durations[1:]) for name, durations in samples.items()}


def measure_peak_megabytes(path: Path) -> float:
    return (
        int(subprocess.check_output([sys.executable, "-c", _PEAK_MEMORY_SCRIPT, path])) * 1024 / 1e6
    )


@click.command(help=__doc__)
@click.option(
    "--rounds", "repetition_count", default=7, type=click.IntRange(min=1), show_default=True
)
@click.option("--cpu-time", is_flag=True, help="Count processor time, on a busy machine.")
def main(repetition_count: int, cpu_time: bool) -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with TemporaryDirectory() as directory:
        encoded_images = write_encoded_images(Path(directory), generate_mammogram())
        run_baseline = partial(
            run_naive_pipeline, encoded_images[UNCOMPRESSED].path, PublishedUNet().eval()
        )
        tasks: dict[tuple[str, str], Callable[[], Any]] = {(UNCOMPRESSED, "obvious"): run_baseline}
        for name, encoded_image in encoded_images.items():
            tasks[name, "ours"] = partial(compute_model_input, encoded_image.path)
            tasks[name, "decode"] = encoded_image.decode
        durations = measure_median_durations(
            tasks, repetition_count, time.process_time if cpu_time else time.perf_counter
        )

        baseline_ms = durations[UNCOMPRESSED, "obvious"]
        pipeline_ms = durations[UNCOMPRESSED, "ours"]
        print(
            f"| {ROW_COUNT} x {COLUMN_COUNT}, uncompressed "
            "| Obvious pipeline | mammofed | Speed-up |"
        )
        print("|---|---|---|---|")
        speedup = baseline_ms / pipeline_ms
        print(
            f"| To model input | {baseline_ms:.0f} ms | {pipeline_ms:.0f} ms | {speedup:.1f}x |\n"
        )
        print("| Stored as | Decoding, ms | To model input, ms | Extra, ms | Process's peak, MB |")
        print("|---|---|---|---|---|")
        for name, encoded_image in encoded_images.items():
            decode_ms, total_ms = durations[name, "decode"], durations[name, "ours"]
            measurements = (
                decode_ms,
                total_ms,
                total_ms - decode_ms,
                measure_peak_megabytes(encoded_image.path),
            )
            print(f"| {name} |", *(f"{measurement:.0f} |" for measurement in measurements))


if __name__ == "__main__":
    main()
