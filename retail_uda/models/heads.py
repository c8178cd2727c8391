"""Classifiers and domain discriminators on top of the backbone's feature."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from retail_uda.config.settings import Model


class Output(NamedTuple):
    features: Tensor
    logits: Tensor


class CosineHead(nn.Module):
    """Scores by the angle to one vector per product, so it can start from the products' mean features."""

    SCALE = 16.0

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.width = width
        self.centre = nn.Parameter(torch.zeros(width))
        self.directions = nn.Parameter(functional.normalize(torch.randn(classes, width)))

    def forward(self, features: Tensor) -> Output:
        centred = features - self.centre
        return Output(centred, self.SCALE * functional.normalize(centred) @ functional.normalize(self.directions).T)

    @torch.no_grad()
    def fit(self, features: Tensor, labels: Tensor) -> None:
        self.centre.copy_(features.mean(0))
        self.directions.copy_(class_directions(features - self.centre, labels, len(self.directions)))


class BottleneckHead(nn.Module):
    def __init__(self, bottleneck: nn.Sequential, classifier: nn.Module, width: int, classes: int) -> None:
        super().__init__()
        self.bottleneck, self.classifier, self.width, self.classes = bottleneck, classifier, width, classes

    def forward(self, features: Tensor) -> Output:
        features = self.bottleneck(features)
        return Output(features, self.classifier(features))

    def fit(self, features: Tensor, labels: Tensor) -> None:
        optimizer = torch.optim.Adam(self.parameters(), 1e-3)
        self.train()
        for rows in torch.randint(len(features), (150 + 2 * self.classes, 128)):
            functional.cross_entropy(self(features[rows]).logits, labels[rows], label_smoothing=0.1).backward()
            optimizer.step()
            optimizer.zero_grad()


def class_directions(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """The unit vector that each class's features point along."""
    sums = features.new_zeros(classes, features.shape[1]).index_add(0, labels, functional.normalize(features))
    return functional.normalize(sums)


def build_head(model: Model, width: int, classes: int) -> CosineHead | BottleneckHead:
    if model.head == "cosine":
        return CosineHead(width, classes)
    bottleneck = _normed_layer(width, model.bottleneck)
    if model.head == "sdat":
        return BottleneckHead(bottleneck, nn.Linear(model.bottleneck, classes), model.bottleneck, classes)
    _initialise(bottleneck, 0.005, 0.1).append(nn.Dropout(0.5))
    return BottleneckHead(
        bottleneck, _ssrt_predictor(model.bottleneck, model.bottleneck, classes), model.bottleneck, classes
    )


def build_discriminator(model: Model, inputs: int) -> nn.Module:
    if model.head == "ssrt":
        return _ssrt_predictor(inputs, model.bottleneck, 1)
    return nn.Sequential(_normed_layer(inputs, 1024), _normed_layer(1024, 1024), nn.Linear(1024, 1))


def _normed_layer(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU())


def _ssrt_predictor(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    layers = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(0.5), nn.Linear(hidden, outputs))
    return _initialise(layers, 0.01, 0.0)


def _initialise(layers: nn.Sequential, deviation: float, bias: float) -> nn.Sequential:
    for layer in layers:
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=deviation)
            nn.init.constant_(layer.bias, bias)
    return layers
