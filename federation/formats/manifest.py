"""The manifest format: the images of one hospital in a dataset, a run or a model's job.

A manifest is stored under its SHA-256, and those hashes make up a dataset's hash. A key that has
its default value is therefore omitted, so that adding a key changes no existing hash.
"""

from typing import Annotated, Literal, NamedTuple, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from training.outcomes import DEFAULT_OUTCOME, Outcome

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
_Pseudonym = Annotated[str, Field(pattern=r"^[0-9a-f]{20}$")]


class PipelineSpec(BaseModel):
    """The preprocessing that the images require."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    version: int
    size: Annotated[int, Field(ge=32, le=2048)]
    harmonised: bool


class ManifestRow(NamedTuple):
    image: _Pseudonym
    patient: _Pseudonym
    label: Annotated[int, Field(ge=1)]
    fold_bucket: int = 0  # The patient's bucket, 0 to 9. Cross-validation assigns buckets to folds.


class Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1] = Field(default=1, exclude=True)  # An absent key means version 1.
    pipeline: PipelineSpec
    splits: dict[Split, list[ManifestRow]]
    outcome: Outcome = Field(
        default=DEFAULT_OUTCOME, exclude_if=lambda outcome: outcome == DEFAULT_OUTCOME
    )
    unlabelled_images: list[_Pseudonym] = Field(default=[], exclude_if=lambda images: not images)

    @model_validator(mode="after")
    def validate_labels(self) -> Self:
        max_label = max((row.label for rows in self.splits.values() for row in rows), default=0)
        if max_label > len(self.outcome.classes):
            raise ValueError(
                f"A row has label {max_label}; expected at most {len(self.outcome.classes)} for "
                f"the outcome {self.outcome.name}."
            )
        return self

    def get_inference_images(self) -> list[str]:
        """Return the pseudonyms of the images of an inference job.

        Release 0.2.1 listed them as the test split, and its jobs may still be open.
        """
        return self.unlabelled_images or [row.image for row in self.splits.get("test", [])]


def parse_manifest(content: bytes) -> Manifest:
    return Manifest.model_validate_json(content)
