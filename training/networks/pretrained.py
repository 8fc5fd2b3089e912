"""Convert published ResNet-18 weights to the layout of `Backbone`, at the hub, without torch."""

from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from training.model_file import ModelFileError, Weights

DEFAULT_SOURCE = "timm/resnet18.a1_in1k"
WEIGHTS_FILENAME = "model.safetensors"
STAGE_WIDTHS = (64, 128, 256, 512)
BATCH_NORM_EPSILON = 1e-5


def load_backbone(source: str) -> Weights:
    """Load `source`, a directory or Hugging Face repository, in torchvision's or timm's naming."""
    try:
        published = safetensors.numpy.load_file(_locate_weights(source))
        return _convert_weights(published)
    except (KeyError, ValueError, TypeError, SafetensorError) as error:
        raise ModelFileError(
            f"{source} contains no ResNet-18 as {WEIGHTS_FILENAME} ({error})."
        ) from error


def _locate_weights(source: str) -> Path:
    try:
        names = [path.name for path in Path(source).iterdir()]
    except (FileNotFoundError, NotADirectoryError):
        return _download_weights(source)
    if WEIGHTS_FILENAME not in names:
        raise ValueError(f"{WEIGHTS_FILENAME} does not exist")
    return Path(source, WEIGHTS_FILENAME)


def _download_weights(source: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(source, WEIGHTS_FILENAME))
    except Exception as error:  # Network, Hugging Face and disk errors share no base class.
        raise OSError(f"{source} could not be downloaded from Hugging Face.") from error


def _convert_weights(published: Weights) -> Weights:
    """Fold each BatchNorm of `published` into its convolution, which freezes its statistics."""
    if any(name.startswith("layer1.2.") or ".conv3." in name for name in published):
        raise ValueError("the file has the layers of a deeper ResNet")
    source_layers = {"stem": ("conv1", "bn1")}
    for stage in range(len(STAGE_WIDTHS)):
        for block in range(2):
            layer, source_block = f"stages.{stage}.{block}", f"layer{stage + 1}.{block}"
            source_layers[f"{layer}.first"] = (f"{source_block}.conv1", f"{source_block}.bn1")
            source_layers[f"{layer}.second"] = (f"{source_block}.conv2", f"{source_block}.bn2")
            if stage and not block:
                source_layers[f"{layer}.skip"] = (
                    f"{source_block}.downsample.0",
                    f"{source_block}.downsample.1",
                )
    weights = {}
    for layer, (convolution, norm) in source_layers.items():
        gain = published[f"{norm}.weight"] / np.sqrt(
            published[f"{norm}.running_var"] + BATCH_NORM_EPSILON
        )
        kernel = published[f"{convolution}.weight"] * gain[:, None, None, None]
        if layer == "stem":  # A greyscale input has three equal channels.
            kernel = kernel.sum(axis=1, keepdims=True)
        bias = published[f"{norm}.bias"] - gain * published[f"{norm}.running_mean"]
        weights[f"backbone.{layer}.weight"] = kernel.astype(np.float32)
        weights[f"backbone.{layer}.bias"] = bias.astype(np.float32)
    return weights
