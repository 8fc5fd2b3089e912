"""Build the parts of job requests from the settings of a run."""

from collections import Counter
from pathlib import Path
from typing import Any

from federation import protocol
from studies.datasets.manifests import get_manifest_directory
from studies.runs.models import Checkpoint, Run, RunParticipant, Schedule
from studies.runs.orchestration.context import RunContext
from training.config import (
    ModelSpec,
    NormalisationMethod,
    TrainingConfig,
    compute_class_weights,
    compute_cosine_learning_rate,
)
from training.normalisation import IMAGENET, PER_IMAGE


def build_trainer_config(run: Run) -> protocol.TrainerConfig:
    return protocol.TrainerConfig(name=run.trainer, options=run.trainer_options)


def build_model_fields(run: Run, manifest_hash: str, checkpoint: Checkpoint) -> dict[str, Any]:
    """Return the fields of `protocol.ModelRequest`, as keyword arguments for a subclass."""
    return {
        "manifest": manifest_hash,
        "model": checkpoint.sha256,
        "trainer": build_trainer_config(run),
        "target": run.target,
    }


def get_input_paths(run: Run, manifest_hash: str, checkpoint: Checkpoint | None) -> list[Path]:
    """Return the paths of the files that a hospital may download during a job of `run`."""
    paths = [get_manifest_directory() / manifest_hash]
    if checkpoint:
        paths.append(checkpoint.path)
    return paths + run.get_trainer().get_input_paths(RunContext(run))


def build_model_spec(run: Run) -> ModelSpec:
    """Return the `ModelSpec` of `run`, with the fixed normalisation of pretrained networks.

    A trainer that derives a normalisation from the statistics round replaces it.
    """
    dataset = run.dataset
    is_per_image = dataset.normalisation == NormalisationMethod.PER_IMAGE
    return ModelSpec(
        architecture=run.trainer,
        normalisation=PER_IMAGE if is_per_image else IMAGENET,
        pipeline_version=dataset.pipeline_version,
        input_size=run.input_size,
        harmonised=dataset.harmonised,
        target=run.target,
    )


def build_training_config(
    run: Run, round_number: int, participants: list[RunParticipant]
) -> TrainingConfig:
    learning_rate, class_weights = run.learning_rate, None
    if run.schedule == Schedule.COSINE:
        learning_rate = compute_cosine_learning_rate(learning_rate, round_number, run.rounds)
    if run.class_weights:
        target = run.target
        image_count_by_label = Counter[int]()
        for participant in participants:
            for label, image_count in participant.counts["train"][target.outcome.name].items():
                image_count_by_label[int(label)] += image_count
        class_weights = compute_class_weights(image_count_by_label, target)
    config = TrainingConfig(
        run.local_epochs, learning_rate, run.batch_size, run.augment, class_weights
    )
    return run.get_strategy().configure_training(config)
