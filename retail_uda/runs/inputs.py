"""From settings to photos: finding, checking and decoding what a run is given."""

import io
import logging
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from importlib import metadata

import numpy as np

from retail_uda.config.recipes import OUR_RECIPE
from retail_uda.config.settings import Settings
from retail_uda.errors import UserError, name_some
from retail_uda.files import write_bytes
from retail_uda.models.pretrained import Architecture, find_architecture
from retail_uda.photos.cache import PhotoCache, build_cache, content_digest
from retail_uda.photos.folders import PhotoSet, read_test_set
from retail_uda.photos.public_sets import read_task
from retail_uda.photos.reading import is_grey
from retail_uda.photos.synthesis.hands import load_hands
from retail_uda.photos.training_data import TrainingData
from retail_uda.runs.folder import Record, RunFolder, ShopPhotos
from retail_uda.runs.from_shop import decisions_over, find_shop, labelled_photos, shop_photos
from retail_uda.runs.store_crops import crops_of_dropped, store_crops
from retail_uda.runs.versions import code_version
from retail_uda.seeds import seeded
from retail_uda.shop.catalogue import read_catalogue
from retail_uda.shop.decisions import ShopState, off_sale, with_crop_labels, with_details
from retail_uda.shop.finding import link_run, list_run
from retail_uda.shop.folder import Shop
from retail_uda.shop.product_table import ProductTable

TRAINED_ON = ("source", "labelled", "target")
_LIBRARIES = ("torch", "timm", "accelerate", "albumentations", "onnx", "numpy", "pillow")
log = logging.getLogger(__name__)


@dataclass
class Found:
    sets: dict[str, PhotoSet]
    """Those trained on, then those scored."""
    table: ProductTable = field(default_factory=dict)
    shop: Shop | None = None
    shop_state: ShopState = field(default_factory=lambda: ShopState({}))
    shop_photos: ShopPhotos | None = None
    only_enrolled: Collection[str] = ()
    """The products that the catalogue lacks."""

    def digests(self) -> dict[str, str]:
        return {f"{name} photos": content_digest(self.sets[name]) for name in TRAINED_ON}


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
    for photos in (settings.source, *settings.target, settings.labelled, settings.test):
        if photos and settings.out.is_relative_to(photos):
            raise UserError(
                f"--out lies inside '{photos}', where its files would be taken for photos. Move it outside."
            )


def find_photos(settings: Settings, run: RunFolder, taken: ShopPhotos | None = None) -> Found:
    """`taken` are the shop's photos that a run began with. By default it takes all."""
    if settings.benchmark and settings.root:
        shipped = settings.views.levels if settings.ships_its_levels else ("O",)
        task = read_task(settings.benchmark, settings.root, settings.task, shipped)
        return Found(
            {"source": task.source, "labelled": PhotoSet(), "target": _capped(task.target, settings, task.source)}
            | task.scored
        )
    assert settings.source
    catalogue = read_catalogue(settings.source, settings.columns)
    shop = find_shop(settings, run, catalogue.products)
    state = shop.read()
    taken = taken or shop_photos(shop, state, set(catalogue.photos.products))
    enrolled = shop.enrolled(taken.enrolled)
    source = catalogue.photos + enrolled
    products = set(source.products)
    if len(products) < 2:
        raise UserError(f"'{settings.source}' has one product. Telling products apart takes at least two.")
    target, scanned = store_crops(settings, run)
    labelled = labelled_photos(settings.labelled, shop, taken) + scanned
    if dropped := sorted(set(labelled.products) - products):
        log.warning("Left out the labelled photos of %s, which the catalogue lacks.", name_some(dropped))
        labelled = labelled.pick([row for row, product in enumerate(labelled.products) if product in products])
    target = _capped(target, settings, source)
    if settings.self_training.weight:
        sets = {"source": source, "labelled": labelled + enrolled, "target": target}
    else:
        sets = {"source": source + labelled, "labelled": PhotoSet(), "target": target}
    if settings.test:
        sets["test"] = read_test_set(settings.test, products)
    table, details = catalogue.table, catalogue.details
    if table and (unnamed := sorted(products - set(details) - set(enrolled.products))):
        log.warning("'%s' has no row for %s.", table, name_some(unnamed))
    details = {product: details[product] for product in sorted(products & set(details))}
    return Found(sets, details, shop, state, taken, products.difference(catalogue.products))


def begin_run(settings: Settings, run: RunFolder) -> Record:
    """Decode the photos, and record what the run begins with."""
    earlier = RunFolder(settings.from_run).read_finished().record if settings.from_run else None
    architecture = earlier.architecture if earlier else find_architecture(settings.backbone)
    settings = settled(settings, architecture, earlier.settings if earlier else None)
    if settings.teacher != "none" and not (earlier and earlier.settings.teacher == settings.teacher):
        find_architecture(settings.teacher, "--teacher")
    found = find_photos(settings, run)
    shutil.rmtree(run.evidence, ignore_errors=True)
    run.teacher.unlink(missing_ok=True)
    hands = io.BytesIO()
    np.savez(hands, *load_hands(settings.hands))
    write_bytes(run.hands, hands.getvalue())
    root = settings.machine.cache or run.cache
    caches = {name: build_cache(photos, root, settings.views.resample) for name, photos in found.sets.items()}
    _check_decoded(found, caches)
    state, products = found.shop_state, sorted(set(found.sets["source"].products))
    if enrolled := state.grouped("photo"):
        log.info("Taking in the enrolled photos of %s.", name_some(enrolled))
    decisions = decisions_over(found.table, state, now := state.now())
    details = with_details(found.table, decisions)
    if found.shop:
        link_run(run.path, found.shop.folder, found.shop.storage.identity())
        list_run(found.shop.folder, run.path)
    return Record(
        settings,
        architecture,
        products,
        {product: details[product] for product in products if product in details},
        run.relative(found.shop.folder) if found.shop else None,
        [product for product in products if off_sale(product, state.decisions, product in found.only_enrolled)],
        enrolled,
        {name: run.relative(cache.folder) for name, cache in caches.items()},
        found.digests(),
        code_version() | {library: metadata.version(library) for library in _LIBRARIES},
        table=found.table,
        listed_at=now,
        decisions=decisions,
        shop_id=found.shop.storage.identity() if found.shop else "",
        shop_photos=found.shop_photos,
        dropped_crops=crops_of_dropped(RunFolder(settings.from_run), products) if settings.from_run else [],
        colour=_sees_colour(caches),
    )


def settled(settings: Settings, architecture: Architecture, earlier: Settings | None) -> Settings:
    """With a side that the backbone can take, and with what a run inherits from the one that it starts from."""
    changes: dict[str, object] = {"model.side": architecture.fitting_side(settings.model.side)}
    if earlier:
        changes["model.normalisation"] = earlier.model.normalisation
        if settings.teacher == OUR_RECIPE["teacher"] and earlier.teacher != "none":
            changes["teacher"] = earlier.teacher
    return settings.changed(changes)


def open_photos(record: Record, run: RunFolder) -> tuple[TrainingData, dict[str, PhotoCache]]:
    """What to train on, and apart from it the labelled sets to score."""
    try:
        caches = {name: PhotoCache(run.path / folder) for name, folder in record.caches.items()}
        with np.load(run.hands) as stored:
            hands = list(stored.values())
    except FileNotFoundError:
        raise UserError(f"The decoded photos that '{run.path}' began with are gone. Train with a new --out.") from None
    source, labelled, target = (caches.pop(name) for name in TRAINED_ON)
    answers = dict.fromkeys(record.dropped_crops, "") | with_crop_labels({}, record.decisions)
    return TrainingData(record.products, source, labelled, target, hands, answers, record.colour is False), caches


def _sees_colour(caches: dict[str, PhotoCache]) -> bool:
    """A shop without crops is taken to have a colour camera."""
    crops = caches["target"] or caches["labelled"]
    sample = crops.read(range(0, len(crops), max(1, len(crops) // 100)))
    if colour := not crops or sum(map(is_grey, sample)) < 0.9 * len(sample):
        return colour
    log.info("The store's crops are grey, so the model learns without colour.")
    return False


def _capped(target: PhotoSet, settings: Settings, source: PhotoSet) -> PhotoSet:
    most = settings.self_training.crops_for(len(set(source.products)))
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
