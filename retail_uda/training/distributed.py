"""The processes of a run, and the machine that each one has."""

import contextlib
import ctypes
import logging
import multiprocessing
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import timedelta
from typing import Any

import cv2
import numpy as np
import psutil
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from accelerate.utils import broadcast_object_list, gather_object
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from retail_uda.config.settings import Machine, Precision
from retail_uda.errors import UserError
from retail_uda.photos.reading import Pixels
from retail_uda.progress import progress_bar
from retail_uda.training.views import to_floats

_IMAGES_AT_ONCE, _MOST_PAINTERS = 32, 4
_LAUNCHERS_PRECISIONS: dict[str, Precision] = {"no": "fp32", "bf16": "bf16", "fp16": "fp16"}


class DistributedContext:
    def __init__(self, machine: Machine) -> None:
        self.accelerator = Accelerator(
            cpu=not torch.cuda.is_available(),
            mixed_precision="no",  # The network casts its own backbone.
            kwargs_handlers=[
                DistributedDataParallelKwargs(broadcast_buffers=False),
                # The other ranks wait while the first decodes a data set.
                InitProcessGroupKwargs(backend=None, timeout=timedelta(hours=6)),
            ],
        )
        self.rank, self.ranks = self.accelerator.process_index, self.accelerator.num_processes
        self.is_main = self.rank == 0
        self.on_gpu = self.accelerator.device.type == "cuda"
        self.device = self.accelerator.device if self.on_gpu else torch.device("cpu")
        self.precision = self._best_precision() if machine.precision == "auto" else machine.precision
        cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        self.workers = (
            (min(12, max(cores - 1, 0)) if self.on_gpu else 0) if machine.workers is None else machine.workers
        )
        if "fork" not in multiprocessing.get_all_start_methods():
            self.workers = 0  # The loaders' work is closures, which only a fork hands on.
        if not self.is_main:
            logging.getLogger("retail_uda").setLevel(logging.ERROR)
        cv2.setNumThreads(0)  # Its threads only get in torch's way on pictures this small.
        _keep_freed_memory()

    @property
    def threads(self) -> int:
        """How many may work on the CPU at once, outside torch."""
        return max(self.workers, torch.get_num_threads())

    @property
    def gpu(self) -> int | None:
        """The number of this process's CUDA device."""
        return (self.device.index or 0) if self.on_gpu else None

    @property
    def memory(self) -> int:
        if self.on_gpu:
            return torch.cuda.get_device_properties(self.device).total_memory
        return psutil.virtual_memory().total

    def close(self) -> None:
        self.accelerator.end_training()

    def on_main[T](self, work: Callable[[], T]) -> T:
        """Run on the first process alone. All get the result, or the same error."""
        if self.ranks == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.is_main:
            try:
                outcome[0] = work()
            except (UserError, OSError) as error:
                outcome[1] = error
        result, failure = broadcast_object_list(outcome)
        if failure:
            raise failure
        return result

    def load(self, dataset: Dataset, keys: Sequence[int]) -> Iterable[Any]:
        if not (self.workers or self.on_gpu):
            return self._between_passes(dataset.__getitem__, keys)
        # With a generator of its own, the loader leaves torch's global one alone.
        return DataLoader(
            dataset,
            batch_size=None,
            sampler=keys,
            num_workers=self.workers,
            multiprocessing_context="fork" if self.workers else None,
            pin_memory=self.on_gpu,
            generator=torch.Generator(),
        )

    def map_images(self, work: Callable[[Tensor], Tensor], paint: Callable[[int], Pixels], count: int) -> Tensor:
        """`work` on the images `paint(0)` to `paint(count - 1)`, each once. The ranks share it, and all get it all."""
        return self.map_rows(lambda images, _: work(images), paint, count)

    @torch.no_grad()
    def map_rows(self, work: Callable[[Tensor, range], Tensor], paint: Callable[[int], Pixels], count: int) -> Tensor:
        """The same, for work that needs to know which images it has."""
        starts = range(0, count, _IMAGES_AT_ONCE)[self.rank :: self.ranks]
        chunks = zip(starts, self._painted(paint, count, starts), strict=True)
        shown = progress_bar(chunks, desc="Student", total=len(starts), unit="batch", disable=not self.is_main)
        parts: Iterable[tuple[int, Tensor]] = (
            (start, work(to_floats(pixels.to(self.device, non_blocking=True)), range(start, start + len(pixels))).cpu())
            for start, pixels in shown
        )
        # Filled as the parts come, since joining a supermarket's would hold a gigabyte twice.
        found = torch.zeros(0)
        for start, values in gather_object(list(parts)) if self.ranks > 1 else parts:
            found = found if len(found) else values.new_empty(count, *values.shape[1:])
            found[start : start + len(values)] = values
        return found

    def _painted(self, paint: Callable[[int], Pixels], count: int, starts: range) -> Iterator[Tensor]:
        """By threads, a little ahead of the network. A run makes many short passes, too many to fork loaders for."""

        def chunk(start: int) -> Tensor:
            return torch.from_numpy(np.stack([paint(row) for row in range(start, min(start + _IMAGES_AT_ONCE, count))]))

        if not self.workers:
            yield from self._between_passes(chunk, starts)
            return
        with ThreadPoolExecutor(self.workers) as pool:
            ahead: deque[Future[Tensor]] = deque()
            for start in starts:
                ahead.append(pool.submit(chunk, start))
                if len(ahead) > self.workers:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def _between_passes[T](self, make: Callable[[int], T], keys: Sequence[int]) -> Iterator[T]:
        """One for each core at a time, while the network rests. Beside it, they would stall torch's threads."""
        with ThreadPoolExecutor(threads := min(self.threads, _MOST_PAINTERS)) as pool:
            for start in range(0, len(keys), threads):
                yield from list(pool.map(make, keys[start : start + threads]))

    def _best_precision(self) -> Precision:
        launchers = os.environ.get("ACCELERATE_MIXED_PRECISION", "").lower()
        if launchers:
            if launchers not in _LAUNCHERS_PRECISIONS:
                raise UserError(f"accelerate's --mixed_precision may be no, bf16 or fp16 here, not {launchers}.")
            return _LAUNCHERS_PRECISIONS[launchers]
        if self.on_gpu:
            return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        return "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"


def _keep_freed_memory() -> None:
    """glibc returns large blocks to the system at once, so that every step would fault its activations in anew."""
    trim_threshold, mmap_threshold = -1, -3
    with contextlib.suppress(OSError):
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 2**31 - 1)
