"""The pipeline's output for one file."""

from dataclasses import dataclass, field
from typing import Self

from preprocessing.arrays import Mask, UInt16Image
from preprocessing.header import Header
from preprocessing.issues import QualityIssue
from preprocessing.reasons import Reason, Status, Unreadable, get_default_status
from preprocessing.transforms.geometry import OrientationTransform


@dataclass(frozen=True)
class PipelineResult:
    header: Header = field(default_factory=Header)
    findings: tuple[QualityIssue, ...] = ()
    unreadable: Unreadable | None = None
    pixel_hash: str = ""  # Hash of the stored values: equal for every lossless encoding.
    image: UInt16Image | None = None  # The model input.
    mask: Mask | None = None  # In the source image's orientation and aspect ratio.
    # A strided sample of the stored values, scaled to 16 bits.
    raw_sample: UInt16Image | None = None
    inverted: bool = False
    # Maps the source image to the model input.
    orientation: OrientationTransform = field(default_factory=OrientationTransform)
    measures: dict[str, float] = field(default_factory=dict)

    @classmethod
    def from_failure(
        cls,
        cause: Unreadable,
        detail: str,
        header: Header | None = None,
        findings: tuple[QualityIssue, ...] = (),
    ) -> Self:
        """Return an unreadable result, with the `header` and `findings` read before the failure."""
        return cls(header or Header(), (QualityIssue(Reason.UNREADABLE, detail), *findings), cause)

    @property
    def flipped(self) -> bool:
        return self.orientation.flip_horizontal

    @property
    def reasons(self) -> tuple[Reason, ...]:
        return tuple(dict.fromkeys(finding.reason for finding in self.findings))

    @property
    def status(self) -> Status:
        return get_default_status(self.reasons)
