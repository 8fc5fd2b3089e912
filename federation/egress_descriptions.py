"""Descriptions of the messages that a worker sends, for the hub's and the worker's egress logs."""

from federation import protocol

WEIGHTS_KIND = "weights"

EGRESS_KIND_LABELS = {
    "index": "Counts and image records",
    "preview": "Previews",
    "measure": "Sums of intensities or features",
    WEIGHTS_KIND: "Model weights",
    "train": "Training losses and validation scores",
    "evaluate": "Validation scores",
    "assess": "Test scores",
    "infer": "Answers for single images",
    "review": "Worklist requests and decisions",
    "failure": "Causes of failure",
}


def describe_message(message: protocol.Message | None) -> tuple[str, str]:
    """Return the egress kind and description of `message`; `None` denotes a weights upload."""
    match message:
        case None:
            return WEIGHTS_KIND, "A model that was initialised or trained here"
        case protocol.IndexResult():
            return "index", _describe_index_result(message)
        case protocol.PreviewResult():
            return "preview", _describe_preview_result(message)
        case protocol.InferResult():
            image_count = len(message.probabilities)
            return "infer", f"A model's answers for {_format_count(image_count, 'image')}"
        case protocol.TrainResult() | protocol.ValidateResult() | protocol.TestResult():
            return message.kind.value, _describe_metrics(message)
        case protocol.StatisticsResult():
            return "measure", "Sums over the training images"
        case protocol.Failure():
            return "failure", f"The code {message.code}"
        case protocol.WorklistRequest():
            return "review", f"A request for the worklist of {message.clinician}"
        case protocol.ReviewDecisionsRequest():
            decision_count = len(message.decisions)
            return "review", f"{_format_count(decision_count, 'decision')} of {message.clinician}"
    raise TypeError(
        f"Message type {type(message).__name__} has no egress description and cannot be sent."
    )


def _describe_index_result(result: protocol.IndexResult) -> str:
    parts = [f"Counts over {_format_count(result.counts.image_count, 'image')}"]
    if result.records is not None:
        parts.append(_format_count(len(result.records), "image record"))
    if result.patient_links != protocol.PatientLinks():
        parts.append("links between pseudonyms of one patient")
    if result.histograms:
        parts.append("three intensity histograms")
    if result.image_sets:
        parts.append("the pseudonyms of the images that it holds")
    return ", ".join(parts)


def _describe_metrics(
    result: protocol.TrainResult | protocol.ValidateResult | protocol.TestResult,
) -> str:
    parts = []
    if isinstance(result, protocol.TrainResult) and result.loss is not None:
        parts.append("a training loss")
    if isinstance(result, protocol.TestResult):
        if result.report:
            parts.append(
                f"test scores over {_format_count(result.report.patient_count, 'patient')}"
            )
    elif result.validation:
        parts.append("validation scores")
    if result.metrics:
        parts.append(f"{_format_count(len(result.metrics), 'metric')} of an engine")
    return ", and ".join(parts).capitalize() or "That the job is done"


def _describe_preview_result(result: protocol.PreviewResult) -> str:
    parts = []
    if result.pngs:
        parts.append(_format_count(len(result.pngs), "cleaned image"))
    if isinstance(result.closeup, protocol.Closeup):
        parts.append("1 original image" if result.closeup.is_original else "1 cleaned close-up")
    return " and ".join(parts) or "No pixels: every image was withheld"


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
