"""The five public benchmarks, in the layouts in which they are distributed."""

from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path
from typing import get_args

from retail_uda.errors import UserError, name_some
from retail_uda.photos.folders import PhotoSet, read_labelled, read_test_set, require_known
from retail_uda.photos.synthesis import Level


@dataclass(frozen=True)
class Task:
    source: PhotoSet
    target: PhotoSet
    scored: dict[str, PhotoSet] = field(default_factory=dict)
    """Labelled photos to score: `test`, and on Retail-71 also `validation`."""


@dataclass(frozen=True)
class Benchmark:
    title: str
    domains: dict[str, str]
    """Each domain's folder, under its short name."""
    classes: int
    metric: str
    layout: str
    home: str
    only_task: str | None = None

    @property
    def tasks(self) -> list[str]:
        return [self.only_task] if self.only_task else [":".join(pair) for pair in permutations(self.domains, 2)]

    def domains_of(self, task: str | None) -> tuple[str, str]:
        short = {name.lower(): key for key, folder in self.domains.items() for name in (key, folder)}
        names = [short.get(name.strip().lower(), "") for name in (task or self.only_task or "").split(":")]
        if ":".join(names) not in self.tasks:
            raise UserError(f"{self.title} needs a --task out of {name_some(self.tasks, 30)}, not {task!r}.")
        return self.domains[names[0]], self.domains[names[1]]


BENCHMARKS = {
    "retail71": Benchmark(
        "Retail-71",
        {"S": "train", "T": "validation"},
        71,
        "mean_class_accuracy",
        "retail71/<mix>/{train,validation}/<class>/ and test/{1,2,3}/validation/<class>/",
        "https://github.com/JoonHyeokJ/Retail-71",
        only_task="S:T",
    ),
    "office31": Benchmark(
        "Office-31",
        {"A": "amazon", "D": "dslr", "W": "webcam"},
        31,
        "accuracy",
        "{amazon,dslr,webcam}/images/<class>/",
        "https://faculty.cc.gatech.edu/~judy/domainadapt/",
    ),
    "officehome": Benchmark(
        "Office-Home",
        {"Ar": "Art", "Cl": "Clipart", "Pr": "Product", "Rw": "Real World"},
        65,
        "accuracy",
        "{Art,Clipart,Product,Real World}/<class>/",
        "https://www.hemanthdv.org/officeHomeDataset.html",
    ),
    "visda": Benchmark(
        "VisDA-2017",
        {"S": "train", "R": "validation"},
        12,
        "mean_class_accuracy",
        "{train,validation}/<class>/",
        "https://github.com/VisionLearningGroup/taskcv-2017-public",
        only_task="S:R",
    ),
    "domainnet": Benchmark(
        "DomainNet",
        {"clp": "clipart", "inf": "infograph", "pnt": "painting", "qdr": "quickdraw", "rel": "real", "skt": "sketch"},
        345,
        "accuracy",
        "<domain>/<class>/, beside <domain>_train.txt and <domain>_test.txt",
        "https://ai.bu.edu/M3SDA/",
    ),
}


def read_task(name: str, root: Path, task: str | None, levels: tuple[Level, ...] = ("O",)) -> Task:
    """`levels` picks the source among those that Retail-71 ships."""
    benchmark = BENCHMARKS[name]
    domains = benchmark.domains_of(task)
    try:
        found = _read_retail71(root, levels) if name == "retail71" else _read_pair(name, root, *domains)
        products = set(found.source.products)
        if name == "domainnet":
            # Its own lists lack classes: painting_train.txt has no 327. The papers count those test photos as errors.
            products.update(found.scored["test"].products)
        if not benchmark.classes - (name == "domainnet") <= len(products) <= benchmark.classes:
            raise UserError(f"The source has {len(products)} classes, not {benchmark.classes}.")
        for photos in found.scored.values():
            require_known(photos.products, products, root)
            # DomainNet's own test lists lack a few classes.
            if name != "domainnet" and (lacking := products.difference(photos.products)):
                raise UserError(f"The target lacks the classes {name_some(sorted(lacking))}.")
    except UserError as error:
        raise UserError(
            f"{error} {benchmark.title} should lie in '{root}' as {benchmark.layout}. Get it from {benchmark.home}"
        ) from None
    return found


def _read_pair(name: str, root: Path, source: str, target: str) -> Task:
    def read(domain: str, split: str) -> PhotoSet:
        if name == "domainnet":
            return read_labelled(root / f"{domain}_{split}.txt")
        places = [root / domain / "images", root / domain, root / domain.replace(" ", "_"), root / f"{domain}.txt"]
        return read_labelled(next((place for place in places if place.exists()), root / domain))

    return Task(read(source, "train"), read(target, "train").unlabelled(), {"test": read(target, "test")})


def _read_retail71(root: Path, levels: tuple[Level, ...]) -> Task:
    mix = "".join(str(digit) for digit, level in enumerate(get_args(Level)) if level in levels)
    source, target = (read_labelled(root / "retail71" / mix / split) for split in ("train", "validation"))
    test = read_test_set(root / "test", set(source.products))
    if len(set(test.difficulties)) != 3:
        raise UserError("A test difficulty is missing.")
    return Task(source, target.unlabelled(), {"test": test, "validation": target})
