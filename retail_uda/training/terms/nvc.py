from torch import Tensor

from retail_uda import losses
from retail_uda.config.settings import Settings
from retail_uda.errors import UserError
from retail_uda.models.network import Network
from retail_uda.training import views
from retail_uda.training.terms.base import Outputs, Step, Term


class NvcTerm(Term):
    """Draws a crop toward another view of itself, and away from views that keep its patches but lose its shape."""

    extra_views = 2

    def __init__(self, settings: Settings, network: Network) -> None:
        super().__init__(settings, network)
        self.settings = settings.nvc
        if settings.model.side % self.settings.tile and self.settings.negative != "infill":
            raise UserError(f"--nvc.tile {self.settings.tile} does not divide the input's side, {settings.model.side}.")

    def draw(self, step: Step, network: Network) -> None:
        anchors = step.views["target"]
        if self.settings.negative == "infill":
            step.views["negative"] = views.infill(anchors, self.settings.infill_area)
        else:
            scramble = views.shuffle_tiles if self.settings.negative == "shuffle" else views.rotate_tiles
            step.views["negative"] = scramble(anchors, self.settings.tile, step.rng)
        step.views["positive"] = views.positive_view(anchors, step.rng)

    def forward(self, step: Step, outputs: Outputs) -> Tensor:
        anchors, positives, negatives = (outputs[view].features for view in ("target", "positive", "negative"))
        contrast = losses.negative_view_contrast(anchors, positives, negatives, self.settings.temperature)
        return self.settings.weight * contrast
