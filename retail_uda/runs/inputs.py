"""From settings to photos: finding, checking and decoding what a run is given."""

import io
import logging
from dataclasses import dataclass, field
from importlib import metadata

import numpy as np

from retail_uda.config.settings import Settings
from retail_uda.errors import UserError, name_some
from retail_uda.files import write_bytes
from retail_uda.models.pretrained import Architecture, find_architecture
from retail_uda.photos.cache import PhotoCache, build_cache, content_digest
from retail_uda.photos.folders import PhotoSet, read_labelled, read_test_set, read_unlabelled
from retail_uda.photos.public_sets import read_task
from retail_uda.photos.synthesis.hands import load_hands
from retail_uda.photos.training_data import TrainingData
from retail_uda.runs.folder import Record, RunFolder
from retail_uda.runs.versions import code_version
from retail_uda.seeds import seeded
from retail_uda.shop.catalogue import read_catalogue
from retail_uda.shop.folder import Shop, ShopState
from retail_uda.shop.product_table import ProductTable

TRAINED_ON = ("source", "labelled", "target")
_LIBRARIES = ("torch", "timm", "accelerate", "albumentations", "onnx", "numpy", "pillow")
log = logging.getLogger(__name__)


@dataclass
class Found:
    sets: dict[str, PhotoSet]
    """Those trained on, then those scored."""
    details: ProductTable = field(default_factory=dict)
    shop: Shop | None = None
    shop_state: ShopState = field(default_factory=ShopState)

    def digests(self) -> dict[str, str]:
        return {f"{name} photos": content_digest(self.sets[name]) for name in TRAINED_ON}

    def named_details(self) -> ProductTable:
        """The rows of `products.csv`, under the names that the shop has given since."""
        details = dict(self.details)
        for product in sorted(set(self.sets["source"].products).intersection(self.shop_state.products)):
            if name := self.shop_state.products[product].name:
                details[product] = details.get(product, {}) | {"name": name}
        return details


def check_settings(settings: Settings) -> None:
    """What no single value shows to be wrong."""
    if not settings.out:
        raise UserError("Name a folder for the run with --out.")
    if settings.steps is not None and settings.minutes:
        raise UserError("Give --steps or --minutes, not both.")
    if settings.benchmark:
        if not settings.root:
            raise UserError("--benchmark needs --root, the folder that holds it.")
        if settings.source or settings.target or settings.test or settings.labelled or settings.shop:
            raise UserError(
                "--benchmark brings its own photos. Drop --source, --target, --test, --labelled and --shop."
            )
        return
    if settings.root or settings.task:
        raise UserError("--root and --task belong to --benchmark. For your own photos use --source and --target.")
    if not settings.source:
        raise UserError("Name the catalogue with --source, or a public data set with --benchmark.")
    if not settings.target and set(settings.terms) - {"self_training"}:
        raise UserError("This method adapts to store crops. Name their folder with --target.")
    for photos in (settings.source, settings.target, settings.labelled, settings.test):
        if photos and settings.out.is_relative_to(photos):
            raise UserError(
                f"--out lies inside '{photos}', where its files would be taken for photos. Move it outside."
            )


def find_photos(settings: Settings, run: RunFolder) -> Found:
    if settings.benchmark and settings.root:
        shipped = settings.views.levels if settings.ships_its_levels else ("O",)
        task = read_task(settings.benchmark, settings.root, settings.task, shipped)
        return Found(
            {"source": task.source, "labelled": PhotoSet(), "target": _capped(task.target, settings)} | task.scored
        )
    assert settings.source
    shop = _shop_of(settings, run)
    state = shop.read()
    enrolled = shop.enrolled(state)
    catalogue = read_catalogue(settings.source, settings.columns)
    source = catalogue.photos + enrolled
    products = set(source.products)
    if len(products) < 2:
        raise UserError(f"'{settings.source}' has one product. Telling products apart takes at least two.")
    labelled = read_labelled(settings.labelled) if settings.labelled else PhotoSet()
    if dropped := sorted(set(labelled.products) - products):
        log.warning("Left out the labelled photos of %s, which the catalogue lacks.", name_some(dropped))
        labelled = labelled.pick([row for row, product in enumerate(labelled.products) if product in products])
    target = _capped(read_unlabelled(settings.target), settings) if settings.target else PhotoSet()
    if settings.self_training.weight:
        sets = {"source": source, "labelled": labelled + enrolled, "target": target}
    else:
        sets = {"source": source + labelled, "labelled": PhotoSet(), "target": target}
    if settings.test:
        sets["test"] = read_test_set(settings.test, products)
    table, details = catalogue.table, catalogue.details
    if table and (unnamed := sorted(products - set(details) - set(enrolled.products))):
        log.warning("'%s' has no row for %s.", table, name_some(unnamed))
    return Found(sets, {product: details[product] for product in sorted(products & set(details))}, shop, state)


def begin_run(settings: Settings, run: RunFolder) -> Record:
    """Decode the photos, and record what the run begins with."""
    found = find_photos(settings, run)
    architecture = _architecture(settings)
    if (side := architecture.fitting_side(settings.model.side)) != settings.model.side:
        settings = settings.changed({"model.side": side})
    hands = io.BytesIO()
    np.savez(hands, *load_hands(settings.hands))
    write_bytes(run.hands, hands.getvalue())
    root = settings.machine.cache or run.cache
    caches = {name: build_cache(photos, root, settings.views.resample) for name, photos in found.sets.items()}
    _check_decoded(found, caches)
    entries = found.shop_state.products
    products = sorted(set(found.sets["source"].products))
    if enrolled := {product: entry.photos for product, entry in entries.items() if entry.photos}:
        log.info("Taking in the enrolled photos of %s.", name_some(enrolled))
    return Record(
        settings,
        architecture,
        products,
        found.named_details(),
        run.relative(found.shop.folder) if found.shop else None,
        [product for product in products if product in entries and entries[product].removed],
        enrolled,
        {name: run.relative(cache.folder) for name, cache in caches.items()},
        found.digests(),
        code_version() | {library: metadata.version(library) for library in _LIBRARIES},
    )


def open_photos(record: Record, run: RunFolder) -> tuple[TrainingData, dict[str, PhotoCache]]:
    """What to train on, and apart from it the labelled sets to score."""
    try:
        caches = {name: PhotoCache(run.path / folder) for name, folder in record.caches.items()}
        with np.load(run.hands) as stored:
            hands = list(stored.values())
    except FileNotFoundError:
        raise UserError(f"The decoded photos that '{run.path}' began with are gone. Train with a new --out.") from None
    source, labelled, target = (caches.pop(name) for name in TRAINED_ON)
    return TrainingData(record.products, source, labelled, target, hands), caches


def _shop_of(settings: Settings, run: RunFolder) -> Shop:
    assert settings.source
    if settings.shop:
        return Shop(settings.shop)
    for earlier in (run, settings.from_run and RunFolder(settings.from_run)):
        if earlier and (record := earlier.read_record()) and record.shop:
            return Shop((earlier.path / record.shop).resolve())
    return Shop.of_catalogue(settings.source, run.path)


def _architecture(settings: Settings) -> Architecture:
    return (
        RunFolder(settings.from_run).read_finished()[0].architecture
        if settings.from_run
        else find_architecture(settings.backbone)
    )


def _capped(target: PhotoSet, settings: Settings) -> PhotoSet:
    most = settings.self_training.most_crops
    if len(target) <= most or not (settings.self_training.weight or settings.warm_start.enabled):
        return target
    log.info("Taking a sample of %d of the %d store crops.", most, len(target))
    return target.pick(sorted(seeded(settings.seed, "sample").choice(len(target), most, replace=False)))


def _check_decoded(found: Found, caches: dict[str, PhotoCache]) -> None:
    for name, cache in caches.items():
        for message in cache.skipped:
            log.warning("Skipped. %s", message)
        if cache.skipped:
            log.warning("Skipped %d of the %d %s photos.", len(cache.skipped), len(found.sets[name]), name)
        for paths in cache.shared:
            log.warning("The same photo stands under different products: %s.", name_some(paths))
        if found.sets[name] and not cache and name != "labelled":
            raise UserError(f"None of the {name} photos can be read.")
    if lost := sorted(set(found.sets["source"].products) - set(caches["source"].photos.products)):
        raise UserError(f"These products have no photo that can be read: {name_some(lost)}.")
