"""How long a run is: minutes are turned into steps once, by timing a few on this machine."""

import logging
import math
import statistics
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import torch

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


@dataclass(frozen=True)
class Allowance:
    """The time and the steps that a run may take."""

    minutes: float | None
    """As the user gave them."""
    products: int
    on_gpu: bool
    given_steps: int | None = None
    """They overrule the minutes."""

    def __str__(self) -> str:
        if self.given_steps is not None:
            return f"{self.given_steps} steps"
        return f"about {self.minutes:.3g} minutes in all" if self.minutes else f"up to {self.most_steps} steps"

    @property
    def seconds(self) -> float:
        return 60 * (self.minutes or default_minutes(self.products))

    @property
    def most_steps(self) -> float:
        """A fast machine need not fill the default time."""
        return math.inf if self.minutes else default_steps(self.products) * (5 if self.on_gpu else 1)

    def steps(self, step_seconds: float, seconds_left: float = 0) -> int:
        """As many as fit, but only `--minutes` may let a slow teacher cost the student its steps."""
        reserved = _LEAST_SHARE * self.seconds if self.minutes else min(self.seconds, 60 * _MINUTES_FOR_STEPS)
        return max(_FEWEST_STEPS, round(min(max(seconds_left, reserved) / step_seconds, self.most_steps)))

    def announce_end(self, step_seconds: float, labelling_seconds: float) -> None:
        """A slow machine may need longer than was planned."""
        steps, planned = (self.steps(step_seconds), self.seconds) if self.given_steps is None else (self.given_steps, 0)
        needed = labelling_seconds + step_seconds * steps + _EXPORT_SECONDS
        end = f"{datetime.now() + timedelta(seconds=max(planned, needed)):%A %H:%M}"
        if needed <= planned:
            log.info("The run should end by %s.", end)
        else:
            log.info("On this machine the run needs about %.1f minutes in all, until %s.", needed / 60, end)


def other_seconds(trainer: Trainer, other_images: float, step_seconds: float) -> float:
    """Of the export, and of the other stages, which will pass `other_images` through the network."""
    settings, context = trainer.settings, trainer.context
    painter, count = Painter(trainer.data, settings.model.side), 64 * context.ranks
    before = time.monotonic()
    context.map_images(trainer.network.eval().features, lambda _: painter.plain(0), count)
    # On a GPU this would time little but the start of the loader.
    image_seconds = min((time.monotonic() - before) / count, step_seconds / settings.batch_size)
    return other_images * image_seconds + _EXPORT_SECONDS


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
