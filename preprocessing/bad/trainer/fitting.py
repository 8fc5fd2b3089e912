"""Train the BAD network and export it to ONNX."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, cast

import cv2
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader

from preprocessing.bad.inputs import CHANNEL_COUNT, INPUT_SIZE
from preprocessing.bad.runtime import INPUT_NAME, OUTPUT_NAMES
from preprocessing.bad.trainer.dataset import AugmentedDataset
from preprocessing.bad.trainer.example import TrainingExample
from preprocessing.bad.trainer.muon import Muon
from preprocessing.bad.trainer.network import BreastUNet

BATCH_SIZES = {"cpu": 8, "cuda": 32}
# The fraction of the steps after which BatchNorm statistics are frozen.
BATCH_NORM_FREEZE_FRACTION = 0.7


def train_network(
    groups: Sequence[Sequence[TrainingExample]],
    *,
    step_count: int,
    seed: int,
    loader_worker_count: int,
    on_step: Callable[[float], None],
) -> BreastUNet:
    """Train a network for `step_count` steps, sampling each of `groups` equally often.

    `loader_worker_count` processes run the augmentation, which dominates the time on a GPU.
    `on_step` receives each step's loss.
    """
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(seed)
    network = BreastUNet().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    batch_size = BATCH_SIZES[device.type]
    # bfloat16 is three times as fast on a CPU that supports it, and far slower otherwise.
    use_bfloat16 = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    optimisers = _build_optimisers(network)
    schedulers = [
        LambdaLR(optimiser, lambda step: _compute_learning_rate_factor(step, step_count))
        for optimiser in optimisers
    ]
    dataset = cast(Any, AugmentedDataset(groups, sample_count=step_count * batch_size, seed=seed))
    cv2.setNumThreads(0)
    loader = DataLoader(
        dataset,
        batch_size,
        num_workers=loader_worker_count,
        pin_memory=device.type == "cuda",
        # Forked workers share the examples' memory and inherit OpenCV's thread count.
        multiprocessing_context="fork" if loader_worker_count else None,
    )
    for step, batch in enumerate(loader):
        # Small-batch statistics are noisy, so the final steps use the running averages.
        network.train(step < BATCH_NORM_FREEZE_FRACTION * step_count)
        channels, *targets = (tensor.to(device, non_blocking=True) for tensor in batch)
        with torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16):
            logits = network(channels.contiguous(memory_format=torch.channels_last))
        loss = _compute_loss([output.float() for output in logits], *targets)
        network.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        for optimiser, scheduler in zip(optimisers, schedulers, strict=True):
            optimiser.step()
            scheduler.step()
        on_step(loss.item())
    return cast(BreastUNet, network.to("cpu", memory_format=torch.contiguous_format).eval())


def _build_optimisers(network: BreastUNet) -> list[torch.optim.Optimizer]:
    """Return the optimisers of `network`: Muon for hidden 3 x 3 kernels, otherwise AdamW.

    Muon converges faster than AdamW on those kernels.
    """
    kernels, other_parameters = list[Tensor](), list[Tensor]()
    for name, parameter in network.named_parameters():
        is_hidden = parameter.shape[2:] == (3, 3) and not name.startswith("maps")
        (kernels if is_hidden else other_parameters).append(parameter)
    adam = torch.optim.AdamW(other_parameters, lr=3e-3, weight_decay=0.01, fused=True)
    return [Muon(kernels, lr=0.015, weight_decay=0.02), adam]


def _compute_learning_rate_factor(step: int, step_count: int) -> float:
    """Return the learning rate multiplier at `step`: linear warm-up, then linear decay."""
    return min((step + 1) / 30, 1 - step / step_count)


def _compute_loss(
    logits: Sequence[Tensor],
    segmentation_targets: Tensor,
    inversion_targets: Tensor,
    axilla_targets: Tensor,
    task_weights: Tensor,
    is_clean: Tensor,
    pixel_weights: Tensor,
) -> Tensor:
    breast, foreign = segmentation_targets.unbind(1)
    segmentation_losses = cross_entropy(logits[0], segmentation_targets, reduction="none")
    # A film's real labels are not annotated, so its background has no foreign target.
    is_annotated = torch.maximum(torch.maximum(breast, foreign), is_clean[:, None, None])
    breast_losses, foreign_losses = segmentation_losses[:, 0], segmentation_losses[:, 1]
    pixel_losses = (breast_losses + foreign_losses * is_annotated) * pixel_weights
    task_losses = (
        10 * pixel_losses.mean((1, 2)),
        0.3 * cross_entropy(logits[1], inversion_targets, reduction="none"),
        0.1 * cross_entropy(logits[2], axilla_targets, reduction="none").sum((1, 2)),
    )
    return (torch.stack(task_losses, 1) * task_weights).sum(1).mean()


def to_onnx(network: BreastUNet) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    program = torch.onnx.export(
        network,
        (torch.zeros(1, CHANNEL_COUNT, INPUT_SIZE, INPUT_SIZE),),
        input_names=[INPUT_NAME],
        output_names=list(OUTPUT_NAMES),
        verbose=False,
    )
    model = cast(Any, program).model_proto
    # The exporter attaches stack traces, with local paths, to every graph element.
    graph = model.graph
    for element in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del element.metadata_props[:]
    return bytes(model.SerializeToString())
