"""Handlers of the jobs that score a model on the validation split or on the test split."""

from dataclasses import replace
from importlib.metadata import version

from federation import protocol
from federation.formats.manifest import Split
from federation.worker.attempt import Attempt
from federation.worker.handlers.context import JobContext
from federation.worker.handlers.datasets import LabelledStoreDataset
from federation.worker.privacy.score_release import ReleasedScores, ScoreGate
from federation.worker.store.database import Store
from training.evaluation.disclosure import DisclosurePolicy


def handle_validate_job(
    request: protocol.ValidateRequest, attempt: Attempt, store: Store
) -> protocol.ValidateResult:
    scores = _score_split(request, attempt, store, "validation")
    return protocol.ValidateResult(
        validation=scores.validation, metrics=scores.metrics, suppression=scores.suppression
    )


def handle_test_job(
    request: protocol.TestRequest, attempt: Attempt, store: Store
) -> protocol.TestResult:
    """Score the test split. Without probabilities, return only the trainer-defined metrics."""
    scores = _score_split(request, attempt, store, "test")
    return protocol.TestResult(
        report=scores.report,
        slices=scores.slices,
        metrics=scores.metrics,
        suppression=scores.suppression,
        software={"mammofed": version("mammofed"), "torch": version("torch")},
    )


def load_scored_split(
    request: protocol.ModelRequest, attempt: Attempt, context: JobContext, split: Split
) -> tuple[LabelledStoreDataset, ScoreGate]:
    """Return the images of `split` to evaluate, and the `ScoreGate` for their scores."""
    images = context.datasets.load_split(split)
    settings = attempt.site.settings
    gate = ScoreGate(
        request,
        images.entries,
        images.labels,
        data_directory=attempt.site.data_directory,
        policy=DisclosurePolicy(settings.min_patients, settings.suppress_single_patient_classes),
    )
    entries = [images.entries[index] for index in gate.indices]
    labels = [images.labels[index] for index in gate.indices]
    return replace(images, entries=entries, labels=labels), gate


def _score_split(
    request: protocol.ModelRequest, attempt: Attempt, store: Store, split: Split
) -> ReleasedScores:
    context = JobContext(request, attempt, store)
    images, gate = load_scored_split(request, attempt, context, split)
    model_path = attempt.fetch_file(request.model)
    evaluation = context.trainer.evaluate_model(context, model_path, request.target, images)
    return gate.release_scores(evaluation)
