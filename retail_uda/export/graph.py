"""The ONNX graph: RGB bytes of any size in; probabilities, embedding and familiarity out."""

import logging
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from retail_uda.config.settings import Settings
from retail_uda.models.recogniser import Recogniser
from retail_uda.photos.cache import SIDE
from retail_uda.recognition.model_file import INPUT, OUTPUTS
from retail_uda.training.views import centre_crop

_OPSET = 23


class Standalone(nn.Module):
    def __init__(self, recogniser: Recogniser, settings: Settings) -> None:
        super().__init__()
        self.recogniser, self.settings = recogniser, settings
        self.side = SIDE if settings.centre_crops else settings.model.side

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        images = pixels.permute(0, 3, 1, 2).float()
        images = functional.interpolate(
            images, (self.side, self.side), mode=self.settings.views.resample, antialias=True
        )
        images = images.clamp(0, 255) / 255
        return self.recogniser(centre_crop(images, self.settings.model.side) if self.settings.centre_crops else images)


def build_graph(module: Standalone) -> onnx.ModelProto:
    shape = {axis: torch.export.Dim(name) for axis, name in enumerate(("batch", "height", "width"))}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # About torch's own internals.
        program = torch.onnx.export(
            module.eval(),
            (torch.zeros(2, 99, 77, 3, dtype=torch.uint8),),
            input_names=[INPUT],
            output_names=list(OUTPUTS),
            dynamic_shapes=[shape],
            opset_version=_OPSET,
            verbose=False,
        )
    assert program
    model = program.model_proto
    graph = model.graph
    # These hold stack traces, with this machine's paths.
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    return model
