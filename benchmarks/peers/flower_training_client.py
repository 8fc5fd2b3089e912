"""The ClientApp of `flower_training`, separate so that the server does not import torch."""

import csv
from pathlib import Path

import numpy as np
import torch
from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from PIL import Image
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset

from benchmarks.peers.flower_training import list_hospital_directories
from training.data.transforms import to_tensor
from training.local import build_model
from training.model_file import load_model
from training.outcomes import PredictionTarget

BATCH_SIZE = 16
LEARNING_RATE = 2e-3

client_app = ClientApp()


class MammogramDataset(Dataset[tuple[Tensor, int]]):
    def __init__(self, labels_file: Path, task: PredictionTarget) -> None:
        with labels_file.open(newline="") as file:
            self.rows = [
                (labels_file.parent / row["image"], task.get_output_index(int(row["birads"])))
                for row in csv.DictReader(file)
            ]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        path, target = self.rows[index]
        with Image.open(path) as image:
            return to_tensor(np.asarray(image, np.uint16)[None])[0], target


def _load_model_and_dataset(
    message: Message, context: Context, labels_name: str
) -> tuple[torch.nn.Module, MammogramDataset]:
    torch.set_num_threads(context.run_config["threads"])
    data_directory = Path(context.run_config["data"])
    _, spec = load_model(data_directory / "model.safetensors")
    weights = {name: array.numpy() for name, array in message.content["arrays"].items()}
    hospital_directory = list_hospital_directories(data_directory)[context.node_config["hospital"]]
    return build_model(weights, spec), MammogramDataset(
        hospital_directory / labels_name, spec.target
    )


@client_app.train()
def train_model(message: Message, context: Context) -> Message:
    model, images = _load_model_and_dataset(message, context, "train.csv")
    optimiser = torch.optim.Adam(model.train().parameters(), lr=LEARNING_RATE)
    for _ in range(context.run_config["epochs"]):
        for inputs, targets in DataLoader(images, BATCH_SIZE, shuffle=True):
            optimiser.zero_grad()
            cross_entropy(model(inputs), targets).backward()
            optimiser.step()
    arrays = ArrayRecord({name: Array(tensor) for name, tensor in model.copy_weights().items()})
    metrics = MetricRecord({"num-examples": len(images)})
    return Message(RecordDict({"arrays": arrays, "metrics": metrics}), reply_to=message)


@client_app.evaluate()
def validate_model(message: Message, context: Context) -> Message:
    model, images = _load_model_and_dataset(message, context, "validation.csv")
    model.eval()
    with torch.inference_mode():
        loss_sum = sum(
            cross_entropy(model(inputs), targets, reduction="sum").item()
            for inputs, targets in DataLoader(images, BATCH_SIZE)
        )
    metrics = MetricRecord({"loss": loss_sum / max(len(images), 1), "num-examples": len(images)})
    return Message(RecordDict({"metrics": metrics}), reply_to=message)
