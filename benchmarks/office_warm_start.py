"""The default recipe's warm start alone on Office-31's six tasks, from frozen features that are computed once."""

import statistics
import tempfile
from pathlib import Path

import torch
import tyro

from benchmarks.common import markdown
from retail_uda.config.recipes import settings_for
from retail_uda.evaluation.run_scores import map_test_views
from retail_uda.labelling.propagation import self_train
from retail_uda.models.heads import CosineHead
from retail_uda.models.network import Network
from retail_uda.models.pretrained import find_architecture, load_pretrained
from retail_uda.photos.cache import build_cache
from retail_uda.photos.public_sets import BENCHMARKS, read_task
from retail_uda.training.distributed import DistributedContext


def main(root: Path, backbone: str = "base", side: int = 224) -> None:
    """Source photos are taken as they are: they are no packs to cut out and restage."""
    settings = settings_for(backbone=backbone, **{"model.side": side})
    context, domains = DistributedContext(settings.machine), {}
    network = (
        Network(load_pretrained(backbone, side), find_architecture(backbone), settings.model, 31)
        .to(context.device)
        .eval()
    )
    network.bf16 = context.bf16
    for task in ("A:D", "D:W", "W:A"):
        photos = read_task("office31", root, task).source
        with tempfile.TemporaryDirectory() as scratch:
            features = map_test_views(
                lambda images, _: network.features(images), build_cache(photos, Path(scratch)), settings, context
            )
        classes = sorted(set(photos.products))
        domains[task[0]] = features, torch.tensor([classes.index(product) for product in photos.products])
    accuracies = {}
    for task in BENCHMARKS["office31"].tasks:
        (source, labels), (crops, truths) = domains[task[0]], domains[task[-1]]
        guesses = self_train(source, labels, crops, torch.full_like(truths, -1), settings.warm_start.rounds)
        head = CosineHead(source.shape[1], 31)
        head.fit(torch.cat([source, crops[guesses >= 0]]), torch.cat([labels, guesses[guesses >= 0]]))
        accuracies[task] = 100 * float((head(crops).logits.argmax(1) == truths).float().mean())
    accuracies["mean"] = statistics.mean(accuracies.values())
    print(markdown(list(accuracies), [[f"{accuracy:.1f}" for accuracy in accuracies.values()]]))


if __name__ == "__main__":
    tyro.cli(main)
