"""The parameters that determine the pipeline's output.

The hub imports this module, so it must not import numpy, pydicom or OpenCV.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

# Workers cache results by this version: increment it whenever any file's result changes.
PIPELINE_VERSION = 1


@dataclass(frozen=True)
class Settings:
    size: int = 256
    # BAD weights from `mammofed train-bad`; None selects the bundled weights.
    bad: Path | None = None
    # If false, stored values are only resized, as a baseline for comparison.
    harmonise: bool = True

    def __post_init__(self) -> None:
        if not 16 <= self.size <= 4096:
            raise ValueError(f"size is {self.size}; expected 16 to 4096 pixels.")

    @cached_property
    def key(self) -> str:
        """Return a cache key for the pipeline version and settings, valid as a directory name."""
        suffix = f"-{hashlib.sha256(self.bad.read_bytes()).hexdigest()[:12]}" if self.bad else ""
        if not self.harmonise:
            suffix = "-resized"
        return f"v{PIPELINE_VERSION}-{self.size}{suffix}"
