"""What a term is, and what it gets to see."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from retail_uda.config.settings import Settings
from retail_uda.models.heads import Output
from retail_uda.models.network import Network

Outputs = dict[str, Output]
"""The network's output for each of a step's views."""


class Fork(NamedTuple):
    """Before this block, a changed copy of the target's tokens joins the batch as the view `perturbed`."""

    block: int
    change: Callable[[Tensor], Tensor]


# Not a dataclass, which DDP would take apart and copy.
class Step:
    def __init__(
        self,
        number: int,
        progress: float,
        rng: np.random.Generator,
        views: dict[str, Tensor],
        labels: Tensor,
        crop_labels: Tensor,
    ) -> None:
        self.number, self.rng, self.labels = number, rng, labels
        self.progress = progress
        """The share of the run that is done."""
        self.views = views
        """Images under `source` and `target`, to which terms add their own."""
        self.crop_labels = crop_labels
        """The target's pseudo-labels, or -1."""
        self.fork: Fork | None = None
        self.notes: dict[str, Tensor] = {}
        """Figures to log beside the losses."""


class Term(nn.Module):
    """One part of the loss. Whatever must survive a resume goes in parameters and buffers."""

    in_ascent: ClassVar[bool] = True
    """Whether SAM ascends on it."""
    extra_views: ClassVar[int] = 0
    """How many batches of the target's size it adds, to plan memory."""

    def __init__(self, settings: Settings, network: Network) -> None:
        super().__init__()

    def begin(self, everything: nn.Module) -> None:
        """Called before step 0, and again after a warm start, with the module that holds the network and all terms."""

    def draw(self, step: Step, network: Network) -> None:
        """Make this step's views and random choices. Called once, so that both SAM passes share them."""

    def forward(self, step: Step, outputs: Outputs) -> Tensor:
        """The weighted loss."""
        raise NotImplementedError

    def after_step(self, step: Step, everything: nn.Module) -> None:
        """Called after the weights have moved."""
