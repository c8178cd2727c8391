"""Random edits, undos, retrains and exports against a plain model of the range, with a fault at each write.

The suite plays one short sequence. RETAIL_UDA_FAULT_SEEDS=10 adds nine longer ones.
"""

import copy
import errno
import itertools
import os
import random
import shutil
import traceback

import numpy as np
import pytest

from retail_uda import Classifier, pipeline
from retail_uda.evaluation import run_report
from retail_uda.export import export, exporter
from retail_uda.labelling.sightings import Viewer
from tests.helpers import NEW_PACK, PRODUCTS, crops_of, minute_settings

FILE_WRITES = ((os, "replace"), (os, "rename"), (shutil, "copyfile"))
WRITES = (*FILE_WRITES, (os, "fsync"))
FINISHED, BROKEN, UNEXPECTED = 0, 9, 1


def with_fault(action, at, kill, among=WRITES):
    """Whether the action ended before its write number `at`. A process of its own lets a kill skip all clean-up."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (FINISHED, BROKEN)
        return status == FINISHED
    writes, status = itertools.count(), UNEXPECTED

    def faulty(write):
        def call(*given, **named):
            if next(writes) == at:
                if kill:
                    os._exit(BROKEN)
                raise OSError(errno.EIO, "injected")
            return write(*given, **named)

        return call

    try:
        for module, name in among:
            setattr(module, name, faulty(getattr(module, name)))
        action()
        status = FINISHED if next(writes) <= at else BROKEN
    except BaseException as error:
        status = BROKEN if isinstance(error, OSError) and error.errno == errno.EIO else UNEXPECTED
        if status == UNEXPECTED:
            traceback.print_exc()
    finally:
        os._exit(status)


def seen_by(classifier):
    """A product whose enrolment was undone stays, removed and without photos, in a file that took it in."""
    return {
        own.product: {"name": own.name, "price": own.details.get("price"), "removed": own.removed}
        | {"photos": own.enrolled_photos}
        for own in classifier.products.list(removed=True)
        if own.product in PRODUCTS or own.enrolled_photos or not own.removed
    }


class Office:
    """Each action changes `expected`, and returns what does the same to the real shop."""

    def __init__(self, folder, given, rng):
        self.folder, self.rng, self.numbers, self.undoable = folder, rng, itertools.count(), []
        self.given = given | {"source": shutil.copytree(given["source"], folder / "catalogue"), "target": None}
        self.expected = {own: {"name": own, "price": "1", "removed": False, "photos": 0} for own in PRODUCTS}
        self.run, self.shipped = folder / "runs" / "0", folder / "till" / "model.onnx"
        self.write_table()
        self.train()

    def open(self):
        return Classifier(self.run / "model.onnx")

    def train(self, run=None):
        pipeline.train(
            minute_settings(out=run or self.run, steps=0, **self.given | {"warm_start.match_artwork": False})
        )

    def write_table(self):
        rows = "".join(f"{own},{self.expected[own]['price']}\n" for own in PRODUCTS)
        (self.folder / "catalogue" / "products.csv").write_text(f"id,price\n{rows}", "utf-8")

    def change(self, product, **fields):
        before = self.expected.get(product)
        self.undoable.append((product, before and {field: before[field] for field in fields}))
        self.expected[product] = (before or {"name": product, "price": None, "removed": False}) | fields

    def pick(self, suits=lambda _: True):
        suitable = [product for product, own in self.expected.items() if suits(own)]
        return self.rng.choice(suitable) if suitable else None

    def enrol(self):
        number = next(self.numbers)
        product = self.rng.choice([f"new/{number}", self.pick(lambda own: not own["removed"]) or f"new/{number}"])
        self.change(product, photos=self.expected.get(product, {}).get("photos", 0) + 2)
        return lambda products: products.enrol(product, crops_of(NEW_PACK, 2, seed=number), confirm=True)

    def rename(self):
        product, name = self.pick(), f"Name {next(self.numbers)}"
        self.change(product, name=name)
        return lambda products: products.rename(product, name)

    def remove_or_restore(self):
        product = self.pick()
        self.change(product, removed=(removed := not self.expected[product]["removed"]))
        return lambda products: (products.remove if removed else products.restore)(product)

    def delete_photo(self):
        if not (product := self.pick(lambda own: own["photos"] > 1)):
            return self.enrol()
        self.change(product, photos=self.expected[product]["photos"] - 1)
        return lambda products: products.delete_photo(product, products.photos(product)[0].name)

    def sync(self):
        self.change(self.rng.choice([*PRODUCTS]), price=f"{next(self.numbers)}.49")
        self.write_table()
        return lambda products: products.sync(self.folder / "catalogue")

    def undo(self):
        if not self.undoable:
            return self.rename()
        product, before = self.undoable.pop()
        if before:
            self.expected[product] |= before
        else:
            del self.expected[product]
        self.write_table()
        return lambda products: products.undo()

    def reprice(self):
        self.expected[self.rng.choice([*PRODUCTS])]["price"] = f"{next(self.numbers)}.99"
        self.undoable.clear()  # The model of undo knows only changes that nothing has overruled.
        self.write_table()
        return lambda _: self.train()


@pytest.fixture
def quick_training(monkeypatch):
    """The range is in a model's metadata, so all files here share one graph, and their networks see only noise."""
    graphs, trace = [], exporter.build_graph

    def traced_once(module):
        graphs[:] = graphs or [trace(module)]
        return copy.deepcopy(graphs[0])

    def of_noise(_, network, paint, count, kept_as=None):
        return np.random.default_rng(count).normal(size=(count, sum(network.encoder.parts))).astype(np.float32)

    monkeypatch.setattr(exporter, "build_graph", traced_once)
    monkeypatch.setattr(exporter, "check_student", lambda *_: None)
    monkeypatch.setattr(Viewer, "_by_student", of_noise)
    monkeypatch.setattr(run_report, "_SAMPLES", 1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("seed", range(int(os.environ.get("RETAIL_UDA_FAULT_SEEDS", 1))))
def test_a_fault_at_any_write_leaves_the_range_as_before_or_as_after(seed, given, tmp_path, quick_training):
    rng = random.Random(seed)
    office = Office(tmp_path, given, rng)
    running = office.open()
    plan = ["enrol", "rename", "remove_or_restore", "delete_photo", "sync", "undo", "undo", "reprice", "export"]
    plan = [*plan * (3 if seed else 1), "retrain"]
    rng.shuffle(plan)

    for name in plan:
        before = copy.deepcopy(office.expected)
        if name == "export":
            old = office.shipped.exists() and office.shipped.read_bytes()
            for at in itertools.count():
                done = with_fault(lambda: export(office.run, office.shipped), at, rng.random() < 0.5)
                if (office.shipped.exists() and office.shipped.read_bytes()) != old:
                    assert seen_by(Classifier(office.shipped)) == before
                if done:
                    break
        elif name == "retrain":
            new = tmp_path / "runs" / "1"
            for at in itertools.count():
                # A fault in flushing a file leaves the same state as one in giving it its name.
                done = with_fault(lambda new=new: office.train(new), at, rng.random() < 0.5, FILE_WRITES)
                assert seen_by(running) == before and running.products.problems() == [], at
                if (new / "model.onnx").exists():
                    assert seen_by(Classifier(new / "model.onnx")) == before, at
                office.train(new)
                assert seen_by(Classifier(new / "model.onnx")) == before, at
                if done:
                    break
                shutil.rmtree(new)
            office.run = new
            assert at > 10
        else:
            action = getattr(office, name)()
            # Every write gets its fault, from the same start. The last attempt that went through is kept.
            saved = shutil.copytree(tmp_path / "runs", tmp_path / "saved")
            for at in itertools.count():
                done = with_fault(lambda action=action: action(office.open().products), at, rng.random() < 0.5)
                found = office.open()
                assert found.products.problems() == [], (name, at)
                assert seen_by(found) in ([office.expected] if done else [before, office.expected]), (name, at)
                if done:
                    break
                if seen_by(found) != before:
                    shutil.rmtree(tmp_path / "runs")
                    shutil.copytree(saved, tmp_path / "runs")
            shutil.rmtree(saved)
        if name in ("reprice", "retrain"):
            running = office.open()
        assert seen_by(running) == seen_by(office.open()) == office.expected, name
    running.products.rename("007", "The last change")
    assert not [*running.shop.folder.glob(".*.partial")]
