"""BAD inference. onnxruntime starts in a tenth of torch's time and uses less memory."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import onnxruntime

from preprocessing.arrays import FloatArray
from preprocessing.bad.inputs import CHANNEL_COUNT, INPUT_SIZE

BUNDLED_WEIGHTS_PATH = Path(__file__).with_name("weights.onnx")
INPUT_NAME = "channels"
# The output names stored in the ONNX file, in the field order of `Logits`.
OUTPUT_NAMES = ("maps", "inverted", "head")
_MAX_WEIGHTS_BYTES = 50_000_000


class WeightsError(Exception):
    pass


class Logits(NamedTuple):
    """The network's outputs; see `trainer.network.BreastUNet`."""

    segmentation_logits: FloatArray
    inversion_logit: FloatArray
    axilla_logits: FloatArray


def predict_logits(channels: FloatArray, weights_path: Path | None) -> Logits:
    outputs = load_session(weights_path or BUNDLED_WEIGHTS_PATH).run(
        OUTPUT_NAMES, {INPUT_NAME: channels[None]}
    )
    return Logits(*(output[0] for output in outputs))


@cache
def load_session(weights_path: Path) -> onnxruntime.InferenceSession:
    error_message = (
        f"{weights_path} does not contain BAD weights; create them with `mammofed train-bad`."
    )
    if weights_path.stat().st_size > _MAX_WEIGHTS_BYTES:
        raise WeightsError(error_message)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Batch processing already runs one process per CPU core.
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(
            weights_path.read_bytes(), options, ["CPUExecutionProvider"]
        )
    except Exception as error:  # onnxruntime's exceptions have no common base class.
        raise WeightsError(error_message) from error
    inputs = [(node.name, node.shape) for node in session.get_inputs()]
    outputs = tuple(node.name for node in session.get_outputs())
    if (
        inputs != [(INPUT_NAME, [1, CHANNEL_COUNT, INPUT_SIZE, INPUT_SIZE])]
        or outputs != OUTPUT_NAMES
    ):
        raise WeightsError(error_message)
    return session
