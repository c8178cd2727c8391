"""A minute shop and a minute random ViT, so that whole runs take seconds."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from retail_uda.config.recipes import settings_for
from retail_uda.config.settings import flag
from retail_uda.demo.packs import draw_pack
from retail_uda.demo.store import Checkout, catalogue_photo
from retail_uda.models.network import Network
from retail_uda.models.pretrained import Architecture

ROOT = Path(__file__).parent.parent
HOSTILE_NAME = '=1+1 <img src=x onerror="window.hacked=1"> ${7*7} {{value}}'
PRODUCTS = {"007": 0, "Café au lait": 4, "milk": 8, "우유": 20}
NEW_PACK = 28
MINUTE = {
    "teacher": "none",
    "model.side": 32,
    "batch_size": 8,
    "nvc.tile": 8,
    "refinement.layers": (0, 1),
    "machine.precision": "fp32",
    "machine.compile": "off",
}
# Matching artwork takes a third of a minute run. Tests that do not depend on it leave it out.
NO_ARTWORK = {"warm_start.match_artwork": False}


def architecture(width=64, patch=8):
    return Architecture(
        "vit_base_patch16_224", {"embed_dim": width, "patch_size": patch, "depth": 2, "num_heads": width // 64}
    )


def write_backbone(path, width=64, patch=8):
    torch.manual_seed(0)
    save_file(architecture(width, patch).build(32).state_dict(), path)
    return path


def write_cnn(folder):
    """A minute random CNN, as timm's hub files lie. It learns from nothing much faster than a ViT does."""
    torch.manual_seed(0)
    folder.mkdir(exist_ok=True)
    config = {"architecture": "test_resnet", "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3}}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(timm.create_model("test_resnet").state_dict(), folder / "model.safetensors")
    return folder / "model.safetensors"


def network_for(settings, classes=4):
    torch.manual_seed(0)
    return Network(architecture().build(32), architecture(), settings.model, classes)


def minute_settings(**changes):
    return settings_for(**MINUTE | changes)


def crops_of(pack, count, seed=0, level="O"):
    camera = Checkout(seed)
    return [camera.photograph(draw_pack(pack), level) for _ in range(count)]


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path)
    return path


def write_shop(folder, crops=10):
    for number, (product, pack) in enumerate(PRODUCTS.items()):
        save(catalogue_photo(draw_pack(pack)), folder / "catalogue" / product / "front.png")
        for shot, crop in enumerate(crops_of(pack, crops, seed=number)):
            save(crop, folder / "crops" / f"{number}-{shot}.jpg")
        for level, strength in {"easy": "O", "medium": "E", "hard": "M"}.items():
            for shot, crop in enumerate(crops_of(pack, 5, seed=10 + number, level=strength)):
                save(crop, folder / "test" / level / product / f"{shot}.jpg")
    quoted = HOSTILE_NAME.replace('"', '""')
    table = f'id,name,barcode\n007,Bond biscuits,0012345678905\nmilk,"{quoted}",\n'
    (folder / "catalogue" / "products.csv").write_text(table, "utf-8")
    return folder


def flags(**changes):
    """Settings as command-line words."""
    words = []
    for name, value in (MINUTE | changes).items():
        if isinstance(value, bool):
            words.append(flag(name if value else name.replace(".", ".no_")))
        else:
            words += [flag(name), *map(str, value if isinstance(value, tuple) else [value])]
    return words


def command(*arguments, check=True, **how):
    done = subprocess.run(
        [sys.executable, "-m", "retail_uda", *map(str, arguments)], capture_output=True, text=True, **how
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


def weights_of(run):
    return load_file(Path(run) / "checkpoint.safetensors")


def assert_same_weights(one, other):
    """The readout is fitted by NumPy, whose rounding depends on the threads that its process began with."""
    ours, theirs = weights_of(one), weights_of(other)
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4)
    assert all(ours[name].equal(theirs[name]) for name in ours if not name.startswith("readout."))


def metrics_of(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def real_data(name):
    if not (path := Path(os.environ.get("RETAIL_UDA_DATA", "missing"), name)).exists():
        pytest.skip(f"needs {name} in the folder that RETAIL_UDA_DATA names")
    return path


@cache
def _many_crops(product):
    return crops_of(PRODUCTS[product], 80, seed=51)


def sure_crop(classifier, product):
    """For one that is accepted, ask for 007 or 우유. The random teacher cannot second the pale pack of milk."""
    crops = _many_crops(product)
    return max(zip(crops, classifier.predict(crops), strict=True), key=lambda pair: pair[1].confidence)[0]
