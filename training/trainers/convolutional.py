"""Trainers of the convolutional networks that train from scratch."""

from typing import TYPE_CHECKING

from training.trainers.network import NetworkTrainer

if TYPE_CHECKING:
    from torch import nn


class SmallNetworkTrainer(NetworkTrainer):
    name = "small"

    def build_network(self, output_count: int) -> "nn.Module":
        from training.networks.convolutional import SmallNetwork

        return SmallNetwork(output_count)


class PaperNetworkTrainer(NetworkTrainer):
    name = "paper"

    def build_network(self, output_count: int) -> "nn.Module":
        from training.networks.convolutional import PaperNetwork

        return PaperNetwork(output_count)
