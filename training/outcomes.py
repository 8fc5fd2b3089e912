"""Outcome definitions, and the mapping from an outcome's classes to a model's outputs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum


class Unit(StrEnum):
    """The unit of observation for metrics."""

    IMAGE = "image"
    BREAST = "breast"
    EXAM = "exam"


class MergeRule(StrEnum):
    """The rule that merges several table rows for one unit into one label."""

    HIGHEST = "highest"
    UNANIMOUS = "unanimous"


@dataclass(frozen=True)
class ExtraCode:
    """A value of a label table that is not a class, and that a study's rule excludes or keeps."""

    code: int
    reason: str  # The reason code, which is also the name of the rule.
    trains_as: int  # The label of an image that the rule keeps.


@dataclass(frozen=True)
class Outcome:
    """A categorical variable that a study predicts.

    A label is the position of its class in `classes`, counted from 1. A code is a value that a
    hospital reports for an image: a label, or one of `extra_codes`.
    """

    name: str  # The key in `OUTCOMES`, in split counts and in predictions.
    title: str  # The name on pages and in messages.
    description: str  # Completes the sentence "This model predicts ...".
    classes: tuple[str, ...]
    is_ordered: bool
    positive_classes: tuple[str, ...]
    positive_name: str  # The adjective for the positive classes, and its key in predictions.
    merge_rule: MergeRule
    unit: Unit
    # Not compared, because only curation reads them: a model is trained on labels.
    extra_codes: tuple[ExtraCode, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        if len(set(self.classes)) != len(self.classes):
            raise ValueError(f"classes {self.classes} has duplicates; each must be unique.")
        if not self.positive_classes or not set(self.positive_classes) < set(self.classes):
            raise ValueError(
                f"positive_classes is {self.positive_classes}; expected a non-empty proper "
                f"subset of {self.classes}."
            )

    @property
    def labels(self) -> tuple[int, ...]:
        return tuple(range(1, len(self.classes) + 1))

    @property
    def code_names(self) -> dict[int, str]:
        """The display name of each code, in ascending order of code."""
        names = {extra.code: str(extra.code) for extra in self.extra_codes}
        names.update(zip(self.labels, self.classes, strict=True))
        return dict(sorted(names.items()))

    @property
    def code_range(self) -> str:
        """The valid codes as text, such as "A to D" or "no, yes"."""
        names = list(self.code_names.values())
        return f"{names[0]} to {names[-1]}" if self.is_ordered else ", ".join(names)

    @property
    def positive_labels(self) -> tuple[int, ...]:
        return tuple(
            label for label in self.labels if self.get_class_name(label) in self.positive_classes
        )

    @property
    def negative_labels(self) -> tuple[int, ...]:
        return tuple(label for label in self.labels if label not in self.positive_labels)

    @property
    def positive_group_name(self) -> str:
        return self.format_group(self.positive_labels)

    @property
    def negative_group_name(self) -> str:
        return self.format_group(self.negative_labels)

    def get_class_name(self, label: int) -> str:
        return self.classes[label - 1]

    def format_code(self, code: int | None) -> str:
        """Return `code` with the outcome's title, such as "density C" or "No density"."""
        return f"No {self.title}" if code is None else f"{self.title} {self.code_names[code]}"

    def format_group(self, labels: tuple[int, ...]) -> str:
        """Return a name for the sorted `labels`: a range such as "C-D", or a list such as "a/c"."""
        names = [self.get_class_name(label) for label in labels]
        is_contiguous = labels[-1] - labels[0] == len(labels) - 1
        if self.is_ordered and is_contiguous and len(labels) > 1:
            return f"{names[0]}-{names[-1]}"
        return "/".join(names)


BIRADS = Outcome(
    name="birads",
    title="BI-RADS",
    description="radiologists' BI-RADS assessments, not cancer",
    classes=("1", "2", "3", "4", "5"),
    is_ordered=True,
    positive_classes=("4", "5"),
    positive_name="suspicious",
    merge_rule=MergeRule.HIGHEST,
    unit=Unit.IMAGE,
    # Each trains as the nearest category in order of suspicion.
    extra_codes=(ExtraCode(0, "birads_0", trains_as=3), ExtraCode(6, "birads_6", trains_as=5)),
)

# Each outcome also needs a reader in `preprocessing.labels.outcomes.OUTCOME_READERS`.
OUTCOMES: dict[str, Outcome] = {BIRADS.name: BIRADS}

# The outcome of every manifest, model file and job request that names none. It must not change.
DEFAULT_OUTCOME = BIRADS


class LabelGrouping(StrEnum):
    """Whether a model has one output per class, or one each for negative and positive.

    The values are those of the public, stored setting `task`, and apply to every outcome.
    """

    MULTICLASS = DEFAULT_OUTCOME.name
    BINARY = DEFAULT_OUTCOME.positive_name


@dataclass(frozen=True)
class PredictionTarget:
    """An outcome and a grouping of its classes, which together define a model's outputs."""

    outcome: Outcome = DEFAULT_OUTCOME
    grouping: LabelGrouping = LabelGrouping.MULTICLASS

    @property
    def label_groups(self) -> tuple[tuple[int, ...], ...]:
        """The labels that each output represents."""
        if self.grouping == LabelGrouping.BINARY:
            return self.outcome.negative_labels, self.outcome.positive_labels
        return tuple((label,) for label in self.outcome.labels)

    @property
    def output_count(self) -> int:
        return len(self.label_groups)

    @property
    def output_names(self) -> list[str]:
        return [self.outcome.format_group(group) for group in self.label_groups]

    @property
    def positive_outputs(self) -> list[int]:
        return sorted(set(self.get_output_indices(self.outcome.positive_labels)))

    @property
    def negative_outputs(self) -> list[int]:
        return sorted(set(self.get_output_indices(self.outcome.negative_labels)))

    @property
    def title(self) -> str:
        outcome = self.outcome
        if self.grouping == LabelGrouping.BINARY:
            return f"{outcome.positive_name.capitalize()} ({outcome.positive_group_name}) or not"
        if outcome.is_ordered:
            return f"{outcome.title} {outcome.classes[0]} to {outcome.classes[-1]}"
        return outcome.title

    def get_output_indices(self, labels: Iterable[int]) -> list[int]:
        """Return the output index of each of `labels`. Raises `ValueError` for an unknown label."""
        index_by_label = {
            label: index for index, group in enumerate(self.label_groups) for label in group
        }
        try:
            return [index_by_label[label] for label in labels]
        except KeyError as error:
            raise ValueError(
                f"{self.outcome.title} {error.args[0]} is not a class of the model; expected a "
                f"label from 1 to {len(self.outcome.classes)}."
            ) from None

    def get_output_index(self, label: int) -> int:
        return self.get_output_indices([label])[0]
