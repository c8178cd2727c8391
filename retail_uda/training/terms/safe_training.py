"""SSRT's guard against collapse: watch how many classes get predicted, and go back when that falls."""

import logging
import math
from itertools import pairwise

import torch
from accelerate.utils import gather
from torch import Tensor, nn

log = logging.getLogger(__name__)


class SafeTraining(nn.Module):
    start: Tensor
    period: Tensor
    restores: Tensor
    diversities: Tensor
    last_good_runs: Tensor
    snapshot: Tensor

    def __init__(self, interval: int, depth: int) -> None:
        super().__init__()
        self.interval = interval
        self.depth = min(depth, int(math.log2(interval)))
        self.register_buffer("start", torch.tensor(0))
        self.register_buffer("period", torch.tensor(interval))
        self.register_buffer("restores", torch.tensor(0))
        self.register_buffer("diversities", torch.zeros(interval))
        self.register_buffer("last_good_runs", torch.zeros(self.depth + 1))
        self.register_buffer("snapshot", torch.zeros(0))

    def ramp(self, step: int) -> Tensor:
        return torch.sin(math.pi / 2 * ((step - self.start) / self.period).clamp_max(1))

    def watch(self, step: int, predictions: Tensor, everything: nn.Module) -> Tensor:
        """Record a finished step's diversity. All ranks count the whole batch, and so decide alike."""
        diversity = 1 + gather(predictions).sort().values.diff().count_nonzero()
        self.diversities[step % self.interval] = diversity
        if (step + 1) % self.interval == 0:
            self._judge_interval(step + 1, everything)
        return diversity

    @torch.no_grad()
    def take_snapshot(self, everything: nn.Module) -> None:
        self.snapshot = torch.cat([tensor.flatten().float() for tensor in self._guarded(everything)])

    @torch.no_grad()
    def _judge_interval(self, now: int, everything: nn.Module) -> None:
        runs = [
            [float(run.mean()) for run in self.diversities.tensor_split(2**level)] for level in range(self.depth + 1)
        ]
        fell = any(
            later < earlier - 1
            for before, means in zip(self.last_good_runs.tolist(), runs, strict=True)
            for earlier, later in pairwise([before, *means])
        )
        if fell and self.ramp(now) > 0.1:
            log.warning("Predictions collapsed by step %d. Restored the weights of step %d.", now, now - self.interval)
            tensors = self._guarded(everything)
            for tensor, saved in zip(tensors, self.snapshot.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(saved.view_as(tensor))
            if now - self.start <= self.period:
                self.period *= 2
            self.start.fill_(now)
            self.restores += 1
        else:
            self.last_good_runs.copy_(torch.tensor([means[-1] for means in runs]))
        self.take_snapshot(everything)

    def _guarded(self, everything: nn.Module) -> list[Tensor]:
        norms = [module for module in everything.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)]
        return [*everything.parameters(), *(buffer for norm in norms for buffer in norm.buffers())]
