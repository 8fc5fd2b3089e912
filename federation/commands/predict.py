"""`mammofed predict`: run a trained model on a file or a directory, without a hub."""

import json
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from preprocessing.filesystem import is_directory

if TYPE_CHECKING:
    from preprocessing.result import PipelineResult
    from training.trainers.loop import Classifier


@click.command("predict")
@click.argument("model", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("path", type=click.Path(exists=True, path_type=Path))
def predict_outcomes(model: Path, path: Path) -> None:
    """Run MODEL on each mammogram in PATH, and print one JSON line per prediction."""
    from preprocessing.batch import find_images, process_many
    from preprocessing.settings import Settings

    image_paths = find_images(path)
    if not image_paths:
        raise click.ClickException(f"{path} contains no DICOM, PNG, JPEG, TIFF or PGM files.")
    classifier = _load_classifier(model)
    base_directory = path if is_directory(path) else path.parent
    settings = Settings(size=classifier.spec.input_size, harmonise=classifier.spec.harmonised)
    with closing(process_many(image_paths, settings)) as results:
        for image_path, result in results:
            filename = image_path.relative_to(base_directory).as_posix()
            click.echo(json.dumps({"file": filename, **_predict_image(result, classifier)}))


def _load_classifier(path: Path) -> Classifier:
    # Imported lazily, because importing torch takes seconds.
    import torch

    from training.local import build_classifier
    from training.model_file import ModelFileError, load_model
    from training.trainers.table import get_network_trainer

    try:
        weights, spec = load_model(path)
        trainer = get_network_trainer(spec)
        _validate_pipeline_version(spec.pipeline_version)
        trainer.validate_exported_weights(weights)
        classifier = build_classifier(weights, spec)
    except ModelFileError as error:
        raise click.ClickException(f"Cannot use the model {path}. {error}") from error
    if trainer.prediction_thread_count:
        torch.set_num_threads(trainer.prediction_thread_count)
    return classifier


def _validate_pipeline_version(version: int) -> None:
    from preprocessing.settings import PIPELINE_VERSION
    from training.model_file import ModelFileError

    if version == PIPELINE_VERSION:
        return
    is_newer = version > PIPELINE_VERSION
    advice = "Upgrade mammofed." if is_newer else "Train it again, or use an older mammofed."
    raise ModelFileError(
        f"The model needs preprocessing pipeline version {version}; this release has version "
        f"{PIPELINE_VERSION}. {advice}"
    )


def _predict_image(result: PipelineResult, classifier: Classifier) -> dict[str, Any]:
    from preprocessing.reasons import Status
    from training.evaluation.predictions import format_prediction

    record: dict[str, Any] = {"status": result.status, "reasons": result.reasons}
    if result.status is not Status.EXCLUDED and result.image is not None:
        (probabilities,) = classifier.predict_batch(result.image[None])
        spec = classifier.spec
        record |= format_prediction(probabilities, spec.target, spec.threshold)
    return record
