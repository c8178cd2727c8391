"""The network and the terms in one module, which is all that DDP wraps."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from retail_uda.config.settings import Settings
from retail_uda.models.heads import Output
from retail_uda.models.network import Network
from retail_uda.models.vit import VitEncoder
from retail_uda.training.terms import TERMS
from retail_uda.training.terms.base import Outputs, Step, Term

# As in the authors' code, the head's BatchNorm sees NVC's views apart. All others share one batch, so that logits
# which a term compares were normalised alike.
_APART = ("negative", "positive")


class Objective(nn.Module):
    crop_labels: Tensor

    def __init__(self, network: Network, settings: Settings, crops: int) -> None:
        super().__init__()
        self.network = network
        self.smoothing = settings.optimizer.label_smoothing
        names = settings.terms if crops else []
        self.terms = nn.ModuleDict({name: TERMS[name](settings, network) for name in names})
        # For each store crop, the label to train on, or -1.
        self.register_buffer("crop_labels", torch.full((crops,), -1))
        self.begin()

    def begin(self) -> None:
        for term in self.each_term():
            term.begin(self)

    def each_term(self) -> list[Term]:
        return [term for term in self.terms.values() if isinstance(term, Term)]

    def forward(self, step: Step, ascent: bool = False) -> dict[str, Tensor]:
        """The weighted losses, by name."""
        outputs = self._run_views(step)
        losses = {
            "source": functional.cross_entropy(outputs["source"].logits, step.labels, label_smoothing=self.smoothing)
        }
        if "target" in outputs:
            losses |= {name: term(step, outputs) for name, term in self.terms.items() if term.in_ascent or not ascent}
        return losses

    def _run_views(self, step: Step) -> Outputs:
        """One backbone pass for all views."""
        network, sizes = self.network, {name: len(images) for name, images in step.views.items()}
        encoder, images = network.encoder, network.normalise(torch.cat(list(step.views.values())))
        with network.autocast():
            if step.fork:
                assert isinstance(encoder, VitEncoder)
                tokens = encoder.advance(encoder.tokenise(images), step.fork.block)
                copies = step.fork.change(_split(tokens, sizes)["target"])
                sizes["perturbed"] = len(copies)
                encoded = encoder.finish(torch.cat([tokens, copies]), step.fork.block)
            else:
                encoded = encoder(images)
        features = _split(encoded.float(), sizes)
        outputs: Outputs = {}
        groups = [[name for name in sizes if name not in _APART], *([name] for name in _APART if name in sizes)]
        for group in groups:
            output = network.head(torch.cat([features[name] for name in group]))
            parts = [_split(values, {name: sizes[name] for name in group}) for values in output]
            outputs |= {name: Output(parts[0][name], parts[1][name]) for name in group}
        return outputs


def _split(values: Tensor, sizes: dict[str, int]) -> dict[str, Tensor]:
    return dict(zip(sizes, values.split(list(sizes.values())), strict=True))
