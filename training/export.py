"""ONNX export. The graph maps preprocessed images with values from 0 to 1 to probabilities."""

import logging
from typing import Any, cast

import numpy as np
import onnxruntime
import torch
from torch import nn

from training.config import ModelSpec
from training.local import build_model
from training.model_file import SPEC_KEY, ModelFileError, Weights, serialise_spec

TOLERANCE = 1e-3


def to_onnx(weights: Weights, spec: ModelSpec) -> bytes:
    """Return the ONNX model for `weights` and `spec`.

    Raises `ModelFileError` if onnxruntime's output differs from torch's by over `TOLERANCE`.
    """
    model = nn.Sequential(build_model(weights, spec), nn.Softmax(dim=1)).eval()
    size = spec.input_size
    images = torch.rand(3, 1, size, size, generator=torch.Generator().manual_seed(0))
    images[..., size // 2 :] = 0
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    program = torch.onnx.export(
        model.to(memory_format=torch.contiguous_format),
        (images[:2],),
        input_names=["images"],
        output_names=["probabilities"],
        dynamic_shapes=[{0: "batch"}],
        verbose=False,
    )
    exported = cast(Any, program).model_proto
    graph = exported.graph
    # The exporter attaches stack traces, with this machine's paths, to every element of the graph.
    for element in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del element.metadata_props[:]
    exported.metadata_props.add(key=SPEC_KEY, value=serialise_spec(spec))
    data = bytes(exported.SerializeToString())

    session = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
    (onnx_probabilities,) = session.run(None, {"images": images.numpy()})
    with torch.inference_mode():
        max_difference = np.abs(onnx_probabilities - model(images).numpy()).max()
    if not max_difference <= TOLERANCE:
        raise ModelFileError(
            f"The ONNX output differs from torch's by {max_difference:.2g}; expected at "
            f"most {TOLERANCE}."
        )
    return data
