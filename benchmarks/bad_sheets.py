"""Contact sheets of masks: pixels inside a mask are grey, and pixels outside it are red."""

import math
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from preprocessing.arrays import Mask

TILES_PER_SHEET = 40
_COLUMN_COUNT = 8
_THUMBNAIL_SIZE = (248, 270)
_CELL_SIZE = (252, 306)
_GAMMA = 0.55  # Makes the skin line and faint tape visible against black.


def render_tile(path: Path, mask: Mask, caption: str) -> Image.Image:
    with Image.open(path) as source:
        source.draft("L", _THUMBNAIL_SIZE)
        thumbnail = np.asarray(
            ImageOps.contain(source.convert("F"), _THUMBNAIL_SIZE, Image.Resampling.BOX)
        )
    grey = Image.fromarray((255 * (thumbnail / max(thumbnail.max(), 1)) ** _GAMMA).astype(np.uint8))
    resized_mask = Image.fromarray(mask).convert("L").resize(grey.size, Image.Resampling.BOX)
    red_tinted = ImageOps.colorize(grey, black="#500010", mid="#f03020", white="#ffb060")
    cell = Image.new("RGB", _CELL_SIZE, "#182838")
    cell.paste(Image.composite(grey.convert("RGB"), red_tinted, resized_mask), (2, 34))
    ImageDraw.Draw(cell).text((3, 1), caption, "white", ImageFont.load_default(14), spacing=1)
    return cell


def write_sheets(tiles: Sequence[Image.Image], output_directory: Path, name: str) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    width, height = _CELL_SIZE
    for sheet_number, sheet_tiles in enumerate(batched(tiles, TILES_PER_SHEET, strict=False), 1):
        sheet = Image.new(
            "RGB", (width * _COLUMN_COUNT, height * math.ceil(len(sheet_tiles) / _COLUMN_COUNT))
        )
        for index, cell in enumerate(sheet_tiles):
            row, column = divmod(index, _COLUMN_COUNT)
            sheet.paste(cell, (column * width, row * height))
        sheet.save(output_directory / f"{name}-{sheet_number}.png", compress_level=1)
