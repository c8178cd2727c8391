"""How long a run is: minutes are turned into steps once, by timing a few on this machine."""

import logging
import statistics
import time
from datetime import datetime, timedelta
from itertools import pairwise

import torch

from retail_uda.config.settings import Settings
from retail_uda.photos.synthesis.painter import Painter
from retail_uda.runs.checkpoint import Checkpoint
from retail_uda.training.trainer import Trainer

_DEFAULT_MINUTES, _MOST_MINUTES = 8.0, 110.0
_PRODUCTS_IN_THAT_TIME = 60
_FEWEST_STEPS = 20
_EXPORT_SECONDS = 20
# However much else there is to do, this share of the time goes to training.
_LEAST_SHARE = 0.2
log = logging.getLogger(__name__)


def default_minutes(products: int) -> float:
    return min(_MOST_MINUTES, _DEFAULT_MINUTES * max(1, products / _PRODUCTS_IN_THAT_TIME) ** 0.75)


def default_steps(products: int) -> int:
    """On a CPU, where the minutes allow that many."""
    return 300 + 3 * products


def planned_seconds(settings: Settings, products: int) -> float:
    return 60 * (settings.minutes or default_minutes(products))


def announce_end(settings: Settings, products: int, labelling: float) -> None:
    """Every photo must be labelled whatever the time, so a slow machine may need longer than was planned."""
    planned = planned_seconds(settings, products)
    needed = labelling + _LEAST_SHARE * planned + _EXPORT_SECONDS
    end = f"{datetime.now() + timedelta(seconds=max(planned, needed)):%A %H:%M}"
    if needed <= planned:
        log.info("The run should end by %s.", end)
    else:
        log.info("On this machine the photos need longer: about %.1f minutes in all, until %s.", needed / 60, end)


def steps_that_fit(trainer: Trainer, started: float, other_images: float) -> int:
    """The steps that bring the whole run to its minutes. The other stages pass `other_images` through the network."""
    settings, data, context = trainer.settings, trainer.data, trainer.context
    step_seconds = _time_steps(trainer)
    painter, count = Painter(data, settings.model.side), 64 * context.ranks
    before = time.monotonic()
    context.map_images(trainer.network.eval().features, lambda _: painter.plain(0), count)
    # On a GPU this would time little but the start of the loader.
    image_seconds = min((time.monotonic() - before) / count, step_seconds / settings.batch_size)
    other_work = other_images * image_seconds + _EXPORT_SECONDS
    seconds = planned_seconds(settings, len(data.products))
    left = seconds - (time.monotonic() - started) - other_work
    steps = max(_FEWEST_STEPS, round(max(left, _LEAST_SHARE * seconds) / step_seconds))
    if not settings.minutes:  # A fast machine need not fill the time.
        steps = min(steps, default_steps(len(data.products)) * (5 if context.on_gpu else 1))
    return context.on_main(lambda: steps)


def _time_steps(trainer: Trainer) -> float:
    untouched = Checkpoint(0, 0, {name: tensor.clone() for name, tensor in trainer.state().items()})
    count = 60 if trainer.context.on_gpu else 12
    times = []
    for number, batch in enumerate(trainer.context.load(trainer.batches(), range(count))):
        torch.stack(list(trainer.step(number, count, batch).values())).cpu()
        times.append(time.monotonic())
    trainer.restore(untouched)
    # The first steps warm up.
    return statistics.mean(later - earlier for earlier, later in pairwise(times[count // 3 - 1 :]))
