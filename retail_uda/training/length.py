"""How long a run is: minutes are turned into steps once, by timing a few on this machine."""

import logging
import math
import statistics
import time
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import torch

from retail_uda.config.settings import Settings
from retail_uda.photos.synthesis.painter import Painter
from retail_uda.runs.checkpoint import Checkpoint
from retail_uda.training.trainer import Trainer

_DEFAULT_MINUTES, _MOST_MINUTES = 8.0, 110.0
_PRODUCTS_IN_THAT_TIME = 60
_FEWEST_STEPS = 20
_EXPORT_SECONDS = 20
# However much else there is to do, the steps get this share of `--minutes`, and by default up to so many minutes.
_LEAST_SHARE, _MINUTES_FOR_STEPS = 0.2, 25
log = logging.getLogger(__name__)


def default_minutes(products: int) -> float:
    return min(_MOST_MINUTES, _DEFAULT_MINUTES * max(1, products / _PRODUCTS_IN_THAT_TIME) ** 0.75)


def default_steps(products: int) -> int:
    """On a CPU, where the minutes allow that many."""
    return 300 + 3 * products


def planned_seconds(settings: Settings, products: int) -> float:
    return 60 * (settings.minutes or default_minutes(products))


def most_steps(settings: Settings, products: int, on_gpu: bool) -> float:
    """A fast machine need not fill the default time."""
    return math.inf if settings.minutes else default_steps(products) * (5 if on_gpu else 1)


def fewest_steps(settings: Settings, products: int, on_gpu: bool, step_seconds: float) -> int:
    """However long the labelling takes. Only `--minutes` may let a slow teacher cost the student its steps."""
    planned = planned_seconds(settings, products)
    seconds = _LEAST_SHARE * planned if settings.minutes else min(planned, 60 * _MINUTES_FOR_STEPS)
    return max(_FEWEST_STEPS, round(min(seconds / step_seconds, most_steps(settings, products, on_gpu))))


def announce_end(settings: Settings, products: int, work_seconds: float) -> None:
    """The work is the labelling and the fewest steps, so a slow machine may need longer than was planned."""
    planned, needed = planned_seconds(settings, products), work_seconds + _EXPORT_SECONDS
    end = f"{datetime.now() + timedelta(seconds=max(planned, needed)):%A %H:%M}"
    if needed <= planned:
        log.info("The run should end by %s.", end)
    else:
        log.info("On this machine the photos need longer: about %.1f minutes in all, until %s.", needed / 60, end)


def steps_that_fit(trainer: Trainer, started: float, other_images: float, step_seconds: float) -> int:
    """The steps that bring the whole run to its minutes. The other stages pass `other_images` through the network."""
    settings, context, products = trainer.settings, trainer.context, len(trainer.data.products)
    painter, count = Painter(trainer.data, settings.model.side), 64 * context.ranks
    before = time.monotonic()
    context.map_images(trainer.network.eval().features, lambda _: painter.plain(0), count)
    # On a GPU this would time little but the start of the loader.
    image_seconds = min((time.monotonic() - before) / count, step_seconds / settings.batch_size)
    other_work = other_images * image_seconds + _EXPORT_SECONDS
    left = planned_seconds(settings, products) - (time.monotonic() - started) - other_work
    fitting = round(min(left / step_seconds, most_steps(settings, products, context.on_gpu)))
    return context.on_main(lambda: max(fitting, fewest_steps(settings, products, context.on_gpu, step_seconds)))


def time_steps(trainer: Trainer) -> float:
    """The seconds of one. The trainer is left as it was."""
    untouched = Checkpoint(0, 0, {name: tensor.clone() for name, tensor in trainer.state().items()})
    # Any labels will do to have crops in the batch.
    trainer.use_labels(np.arange(trainer.data.crop_count) % len(trainer.data.products))
    count = 60 if trainer.context.on_gpu else 12
    times = []
    for number, batch in enumerate(trainer.context.load(trainer.batches(), range(count))):
        torch.stack(list(trainer.step(number, count, batch).values())).cpu()
        times.append(time.monotonic())
    trainer.restore(untouched)
    # The first steps warm up.
    return statistics.mean(later - earlier for earlier, later in pairwise(times[count // 3 - 1 :]))
