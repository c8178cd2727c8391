"""Presets: our own recipe, and the papers' methods with their settings for each benchmark."""

import logging
import os
from pathlib import Path
from typing import Any

from retail_uda.config.settings import Settings, flag
from retail_uda.errors import UserError, name_some
from retail_uda.photos.public_sets import BENCHMARKS

Changes = dict[str, Any]

OUR_RECIPE: Changes = {
    "backbone": "mobilenet",
    "teacher": "siglip",
    "model.frozen": 0.4,
    "views.levels": ("O", "O", "E", "M", "H"),
    "warm_start.enabled": True,
    "self_training.weight": 1.0,
}
_SSRT_BASELINE: Changes = {"domain.weight": 2.0, "domain.kind": "dann", "domain.ceiling": 0.1}
METHODS: dict[str, Changes] = {
    "source-only": {},
    "dann": {"domain.weight": 1.0, "domain.kind": "dann"},
    "cdan": {"domain.weight": 1.0},
    "cdan-e": {"domain.weight": 1.0, "domain.kind": "cdan-e"},
    "sdat": {"domain.weight": 1.0, "mcc.weight": 1.0, "sam.rho": 0.02},
    "ssrt-baseline": _SSRT_BASELINE,
    "ssrt": _SSRT_BASELINE | {"refinement.weight": 0.2},
}
REGULARIZERS: dict[str, Changes] = {
    "nvc": {"nvc.weight": 0.5},
    "mcc": {"mcc.weight": 1.0},
    "mixup": {"mixup.weight": 0.2},
    "vat": {"vat.weight": 0.2},
    "rs": {"views.levels": ("O", "E", "MP")},
}

_BOTH_PAPERS: Changes = {
    "model.side": 224,
    "model.normalisation": "imagenet",
    "views.kind": "random-crop",
    "optimizer.kind": "sgd",
    "optimizer.layer_decay": 1.0,
    "optimizer.label_smoothing": 0.0,
}
# Learning rate, steps, alpha, tau, evaluations. The papers have no row for DomainNet here, nor for Retail-71 below.
_NVC_ROWS = {
    "office31": (0.007, 1800, 0.9, 0.7, 60),
    "officehome": (0.01, 1750, 0.5, 0.5, 35),
    "visda": (0.002, 5000, 0.5, 0.1, 20),
    "retail71": (0.015, 13875, 0.5, 0.5, 25),
    "domainnet": (0.01, 13875, 0.5, 0.5, 25),
}
# Learning rate, steps, bottleneck.
_SSRT_ROWS = {
    "office31": (0.001, 10_000, 1024),
    "officehome": (0.004, 20_000, 2048),
    "visda": (0.002, 20_000, 1024),
    "domainnet": (0.004, 40_000, 1024),
    "retail71": (0.004, 20_000, 1024),
}
_STEPS_ON_OWN_PHOTOS = 2000
log = logging.getLogger(__name__)


def settings_for(**changes: Any) -> Settings:
    """The recipe that these settings name, with them laid over it. Dotted names reach into a group.

    >>> settings_for(method="sdat+nvc", **{"nvc.temperature": 0.1}).terms
    ['domain', 'mcc', 'nvc']
    """
    changes = {name: os.fspath(value) if isinstance(value, Path) else value for name, value in changes.items()}
    asked = Settings().changed(changes)
    recipe = dict(OUR_RECIPE) if asked.method is None else _published(asked, "backbone" in changes)
    if asked.method is None and asked.refinement.weight:
        recipe["backbone"] = "tiny"  # It needs tokens.
    if asked.minutes:
        recipe["steps"] = None
    if asked.from_run:
        recipe["warm_start.enabled"] = True  # It fits the head to the new range.
    settings = Settings().changed(recipe | changes)
    paths: Changes = {name: getattr(settings, name, None) for name in settings.flat()} | {
        "machine.cache": settings.machine.cache
    }
    paths |= {name: Path(paths[name]) for name in ("backbone", "teacher") if Path(paths[name]).is_file()}
    resolved: Changes = {name: str(path.resolve()) for name, path in paths.items() if isinstance(path, Path)}
    return settings.changed(resolved | {"target": [path.resolve() for path in settings.target]})


def warn_of_idle(settings: Settings, given: Changes) -> None:
    """Name the settings that were given and change nothing."""
    flat = settings.flat()
    for name in given:
        group, _, key = name.partition(".")
        why = None
        if key not in ("", "weight", "most_crops") and flat.get(f"{group}.weight") == 0:
            why = f"without {flag(group + '.weight')}"
        elif name == "backbone" and settings.from_run:
            why = "with --from, whose backbone is taken"
        elif name == "evaluations" and not (settings.test or settings.benchmark):
            why = "without --test"
        elif name == "model.bottleneck" and settings.model.head == "cosine":
            why = "on the cosine head"
        elif name == "nvc.infill_area" and settings.nvc.negative != "infill":
            why = "without --nvc.negative infill"
        elif name in ("refinement.interval", "refinement.depth") and not settings.refinement.safe:
            why = "with --refinement.no-safe"
        elif name == "refinement.layers" and settings.refinement.raw_input:
            why = "with --refinement.raw-input"
        elif group == "columns" and settings.benchmark:
            why = "with --benchmark"
        if why:
            log.warning("%s has no effect %s.", flag(name), why)


def _published(asked: Settings, backbone_named: bool) -> Changes:
    method, *added = str(asked.method).lower().split("+")
    if method not in METHODS or not set(added) <= set(REGULARIZERS):
        raise UserError(
            f"There is no method '{asked.method}'. Take one of {name_some(METHODS)}, "
            f"with any of {name_some('+' + name for name in REGULARIZERS)}."
        )
    benchmark = asked.benchmark or "retail71"
    backbone = asked.backbone if backbone_named or benchmark == "retail71" else "base"
    lr, steps, alpha, tau, evaluations = _NVC_ROWS[benchmark]
    recipe = _BOTH_PAPERS | METHODS[method] | {"backbone": backbone, "nvc.temperature": tau}
    for name in added:
        recipe |= REGULARIZERS[name]
    if "nvc" in added:
        recipe["nvc.weight"] = alpha
    if "rs" in added and "tiny" in Path(backbone).name:
        recipe["views.levels"] = ("O", "M")
    if benchmark == "visda":
        recipe["views.kind"] = "centre-crop"
    if benchmark == "office31":
        recipe["refinement.strength"] = 0.2
        steps = steps if "amazon" in BENCHMARKS[benchmark].domains_of(asked.task) else 540
    if method.startswith("ssrt"):
        lr, steps, bottleneck = _SSRT_ROWS[benchmark]
        steps *= 2 if "small" in Path(backbone).name else 1
        evaluations = steps // 1000
        recipe |= {"model.head": "ssrt", "model.bottleneck": bottleneck, "views.resample": "bilinear"}
        recipe |= {"batch_size": 32, "optimizer.weight_decay": 5e-4}
    else:
        recipe |= {"model.head": "sdat", "batch_size": 96, "optimizer.weight_decay": 1e-3}
    length = {"steps": steps, "evaluations": evaluations} if asked.benchmark else {"steps": _STEPS_ON_OWN_PHOTOS}
    return recipe | length | {"optimizer.lr": lr}
