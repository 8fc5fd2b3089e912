"""The handler of the job that predicts unlabelled images."""

from federation import protocol
from federation.common.files import write_atomically
from federation.common.tables import to_csv
from federation.worker.attempt import Attempt
from federation.worker.handlers.context import INFERENCE_DIRECTORY, JobContext
from federation.worker.handlers.datasets import StoreDataset
from federation.worker.store.database import Store
from training.evaluation.counts import Probabilities
from training.evaluation.predictions import format_prediction


def handle_infer_job(
    request: protocol.InferRequest, attempt: Attempt, store: Store
) -> protocol.InferResult:
    """Run inference for `request`, and return the job's result.

    The predictions are also written to the data directory, with the hospital's local identifiers.
    """
    context = JobContext(request, attempt, store)
    images = context.datasets.load_unlabelled_images()
    model_path = attempt.fetch_file(request.model)
    probabilities = context.trainer.run_inference(context, model_path, request.target, images)
    table = to_csv(_build_prediction_table(request, images, probabilities))
    path = attempt.site.data_directory / INFERENCE_DIRECTORY / f"{attempt.job_id}.csv"
    write_atomically(path, table.encode("utf-8-sig", "backslashreplace"))
    if probabilities is None:
        return protocol.InferResult(probabilities={})
    pseudonyms = [entry.image for entry in images.entries]
    return protocol.InferResult(
        probabilities=dict(zip(pseudonyms, probabilities.tolist(), strict=True))
    )


def _build_prediction_table(
    request: protocol.InferRequest, images: StoreDataset, probabilities: Probabilities | None
) -> list[list[object]]:
    """Return a header and a row for each of `images`.

    If `probabilities` is `None`, the prediction cells are empty.
    """
    target, outcome = request.target, request.target.outcome
    prediction_columns = [outcome.name, outcome.positive_name, *target.output_names]
    rows: list[list[object]] = [["accession", "patient", "file", *prediction_columns, "id"]]
    for index, entry in enumerate(images.entries):
        cells: list[object] = [""] * len(prediction_columns)
        if probabilities is not None:
            prediction = format_prediction(probabilities[index], target, request.threshold)
            cells = [prediction[outcome.name], prediction[outcome.positive_name]]
            cells += [round(probability, 4) for probability in probabilities[index].tolist()]
        image_id = protocol.ID_PREFIX + entry.image
        rows.append([entry.accession, entry.patient_id, entry.path, *cells, image_id])
    return rows
