"""A model trained for a benchmark, and what it makes of photos. The store's labels only score it."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from retail_uda import Classifier, pipeline
from retail_uda.config.recipes import settings_for
from retail_uda.files import read_json, write_json
from retail_uda.labelling import consensus
from retail_uda.labelling.labeller import Judged, Labeller
from retail_uda.labelling.opinions import Sightings
from retail_uda.labelling.spaces import neighbour_graph
from retail_uda.labelling.teacher import Teacher
from retail_uda.photos.folders import PhotoSet, read_labelled
from retail_uda.photos.reading import Photo, Pixels
from retail_uda.recognition.crop import read_crop
from retail_uda.recognition.scoring import score_crops
from retail_uda.runs.folder import RunFolder
from retail_uda.training.length import default_steps


class WatchedLabeller(Labeller):
    """Scores the last round's labels with parts left out, where the store's folders name the truth."""

    def judge(self, student: Sightings, trained: bool) -> Iterator[Judged]:
        [self.last] = super().judge(student, trained)  # These stores are one block each.
        yield self.last

    def conclude(self, seen: Sightings) -> Any:
        concluded = super().conclude(seen)
        truths = np.array([Path(self.data.crop_path(row)).parent.name for row in self.viewer.crops.tolist()])
        opinions, graph, products = self.last.opinions, neighbour_graph(self.last.space), np.array(self.data.products)

        def labelled(**changes: Any) -> np.ndarray:
            return consensus.label_crops(replace(opinions, **changes), graph).products

        guesses = {"all parts": labelled(), "no artwork": labelled(artwork=0 * opinions.artwork)}
        with mock.patch.object(consensus, "_LABEL_REACH", 0):
            guesses["no neighbours"] = labelled()
        with mock.patch.object(consensus, "_BALANCE", 0):
            guesses["no nudge"] = labelled()
        if opinions.teacher is not None:
            guesses |= {"no student": labelled(student=None), "teacher alone": opinions.teacher.argmax(axis=1)}
        write_json(self.run.path / "parts.json", {k: float(np.mean(products[v] == truths)) for k, v in guesses.items()})
        return concluded


class StoreModel:
    def __init__(self, catalogue: Path, store: Path, run: Path, shop: Path, **changes: Any) -> None:
        """Train, unless that is done. The steps are the default's, however busy the machine is."""
        if not (run / "model.onnx").exists():
            changes.setdefault("steps", default_steps(len(set(read_labelled(catalogue).products))))
            began = time.perf_counter()
            with mock.patch.object(pipeline, "Labeller", WatchedLabeller):
                pipeline.train(settings_for(source=catalogue, target=store, out=run, **changes))
            print(f"Trained '{run}' in {(time.perf_counter() - began) / 60:.1f} minutes.", flush=True)
        self.parts: dict[str, float] = read_json(run / "parts.json") if (run / "parts.json").exists() else {}
        self.classifier = Classifier(run / "model.onnx", shop=shop)
        self.asked = 0
        """How many photos the teacher has been asked about."""
        if self.classifier.info.teacher:
            # The same graph as in the model file. It takes nearly all the time, and many runs score the same photos.
            teacher = Teacher(RunFolder(run).teacher, changes.get("machine.cache", run), [], 1)
            self.classifier.live.runtime.teacher = partial(self._ask, teacher)  # type: ignore[method-assign]

    def _ask(self, teacher: Teacher, squares: Sequence[Pixels]) -> np.ndarray:
        self.asked += len(squares)
        return teacher.study(squares)

    def scores(self, photos: PhotoSet, contents: Sequence[Photo] = ()) -> dict[str, float]:
        self.asked = 0
        results, truths = self.classifier.predict(contents or photos.paths), np.array(photos.products)
        right = np.array([result.product for result in results]) == truths
        accepted = np.array([result.status == "accepted" for result in results])
        return {
            "accuracy": right.mean(),
            "mean class": np.mean([right[truths == product].mean() for product in set(truths)]),
            "accepted": accepted.mean(),
            "of those, right": right[accepted].mean() if accepted.any() else np.nan,
            "second looks": self.asked / len(results),
        }

    def accepted(self, photos: Sequence[Photo], among: Collection[str] | None = None) -> float:
        """The share that is rung up, as anything or as one of these products."""
        results = self.classifier.predict(photos)
        return float(np.mean([r.status == "accepted" and (among is None or r.product in among) for r in results]))

    def teacher_alone(self, photos: PhotoSet) -> float:
        """The accuracy when the teacher answers for every crop, from the same gallery."""
        info, runtime = self.classifier.info, self.classifier.live.runtime
        info = replace(info, calibration=replace(info.calibration, teacher_share=1))
        scores = score_crops(runtime, info, [read_crop(path, info) for path in photos.paths], thorough=True)
        return float(np.mean(np.array(info.products)[scores.probabilities.argmax(axis=1)] == photos.products))
