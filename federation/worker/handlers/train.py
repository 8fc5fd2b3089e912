"""Handlers of the statistics and training jobs. They are stateless."""

from federation import protocol
from federation.worker.attempt import Attempt
from federation.worker.handlers.context import JobContext
from federation.worker.handlers.evaluate import load_scored_split
from federation.worker.privacy.score_release import ReleasedScores
from federation.worker.store.database import Store
from training.aggregation.table import AGGREGATORS
from training.trainers.base import TrainingInput


def handle_statistics_job(
    request: protocol.StatisticsRequest, attempt: Attempt, store: Store
) -> protocol.StatisticsResult:
    context = JobContext(request, attempt, store)
    images = context.datasets.load_split("train")
    statistics = context.trainer.compute_statistics(context, request.spec, images)
    model_sha256 = None
    if request.initial_weights_seed is not None:
        model = context.trainer.create_initial_model(
            context, request.spec, images, request.initial_weights_seed
        )
        model_sha256 = attempt.upload_file(model)
    return protocol.StatisticsResult(statistics=statistics, model=model_sha256)


def handle_train_job(
    request: protocol.TrainRequest, attempt: Attempt, store: Store
) -> protocol.TrainResult:
    context = JobContext(request, attempt, store)
    validation_images, gate = None, None
    if request.with_validation:
        validation_images, gate = load_scored_split(request, attempt, context, "validation")
    inputs = TrainingInput(
        model_path=attempt.fetch_file(request.model),
        target=request.target,
        training_images=context.datasets.load_split("train"),
        validation_images=validation_images,
        config=request.settings,
        seed=request.seed,
        aggregator=AGGREGATORS[request.aggregator](),
    )
    output = context.trainer.train_model(context, inputs)
    scores = gate.release_scores(output.validation) if gate else ReleasedScores(suppression=None)
    return protocol.TrainResult(
        model=attempt.upload_file(output.update),
        loss=output.loss,
        validation=scores.validation,
        metrics=scores.metrics,
        suppression=scores.suppression,
    )
