"""One of two ranks. All jobs share one launch, since starting the processes takes longer than the runs."""

import contextlib
import json
import os
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

from retail_uda import pipeline
from retail_uda.config.settings import Settings
from retail_uda.training.distributed import DistributedContext
from retail_uda.training.terms.safe_training import SafeTraining
from retail_uda.training.trainer import Trainer

out, rank = Path(sys.argv[1]), int(os.environ["RANK"])
step, watch, close = Trainer.step, SafeTraining.watch, DistributedContext.close
seen, stop_at = {}, None


def observed(self, number, steps, batch):
    if number == stop_at:
        raise KeyboardInterrupt
    figures = step(self, number, steps, batch)
    seen.update(self.objective.state_dict(), photos=torch.as_tensor(batch.images))
    return figures


def collapsing_on_one_rank(self, number, predictions, everything):
    own = torch.arange(len(predictions)) + rank * len(predictions)
    return watch(self, number, own * (rank == 0 or number not in (4, 5)), everything)


Trainer.step, SafeTraining.watch, DistributedContext.close = observed, collapsing_on_one_rank, lambda _: None
pipeline.export = lambda *_, **__: None
for method, settings in json.loads((out / "jobs.json").read_text()).items():
    for name, stop_at in (("whole", None), ("broken", 3), ("broken", None)):  # noqa: B007
        seen.clear()
        with contextlib.suppress(KeyboardInterrupt):
            pipeline.train(Settings().changed(settings | {"out": out / f"{method}-{name}"}))
    save_file(seen, out / f"{method}-rank{rank}.safetensors")
close(DistributedContext(Settings().machine))
