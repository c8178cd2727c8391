"""A shop's decisions laid over a model, a few at a time. Each step costs what changed, and little more."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from retail_uda.recognition.enrolment import Shot
from retail_uda.recognition.gallery import Gallery
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.shop.decisions import STORE_ONLY, Decision, holding, off_sale, topic, with_crop_labels, with_details

Photos = dict[str, tuple[Shot, ...]]


@dataclass(frozen=True)
class Overlay:
    """All but the gallery, which takes longer."""

    model: ModelInfo
    info: ModelInfo
    photos: Photos = field(default_factory=dict)
    """The enrolled photos that the model file does not hold."""
    ranges: dict[str, frozenset[str]] = field(default_factory=dict)

    def after(self, decisions: Sequence[Decision]) -> Overlay:
        model, info, photos = self.model, self.info, dict(self.photos)
        shared = [decision for decision in decisions if decision.kind not in STORE_ONLY]
        shared = holding(shared, model.decisions, model.details, model.listed_at)
        known = info.decisions | {decision.topic: decision for decision in shared}
        enrolled, removed = dict(info.enrolled_photos), set(info.removed)
        trained, removed_in_file = set(model.products), set(model.removed)
        for kind, product, name, value, _ in shared:
            held = model.enrolled_photos.get(product, [])
            if kind == "photo" and name not in held:
                others = [shot for shot in photos.get(product, ()) if shot.name != name]
                photos[product] = (*others, Shot.of(name, value, model)) if value else tuple(others)
                enrolled[product] = [*held, *(shot.name for shot in photos[product])]
                for names in (photos, enrolled):
                    if not names[product]:
                        del names[product]
            if kind in ("photo", "removed"):
                # More photos of a product do not put it on sale with a model that has dropped it.
                off = off_sale(product, known, product in removed_in_file or product not in trained)
                (removed.add if off and (product in trained or product in photos) else removed.discard)(product)
        calibrated = known.get(topic("accept", model.network_id))
        accept = calibrated.value if calibrated and calibrated.value is not None else model.calibration.accept
        info = replace(
            info,
            calibration=replace(info.calibration, accept=accept),
            details=with_details(info.details, shared),
            removed=sorted(removed),
            enrolled_photos=enrolled,
            crop_labels=with_crop_labels(info.crop_labels, shared),
            decisions=known,
        )
        return Overlay(model, info, photos, _with_ranges(self.ranges, decisions))


@dataclass(frozen=True)
class Enrolled:
    """A model's columns and gallery, with these photos."""

    photos: Photos
    products: list[str]
    gallery: Gallery

    def with_products(self, photos: Photos, embeddings: Mapping[Shot, np.ndarray]) -> Enrolled:
        """`photos` are of products that have none here yet. Those without an embedding are left out."""
        columns = {product: column for column, product in enumerate(self.products)}
        by_staff: dict[int, list[np.ndarray]] = {}
        by_sync: dict[int, list[np.ndarray]] = {}
        for product, shots in photos.items():
            for shot in filter(embeddings.__contains__, shots):
                column = columns.setdefault(product, len(columns))
                (by_sync if shot.from_catalogue else by_staff).setdefault(column, []).append(embeddings[shot])
        gallery = self.gallery.with_enrolled(by_staff).with_catalogue_photos(by_sync)
        return Enrolled(self.photos | photos, list(columns), gallery)


def _with_ranges(ranges: dict[str, frozenset[str]], decisions: Sequence[Decision]) -> dict[str, frozenset[str]]:
    changed: dict[str, set[str]] = {}
    for kind, store, product, value, _ in decisions:
        if kind == "range":
            if store not in changed:
                changed[store] = set(ranges.get(store, ()))
            (changed[store].add if value else changed[store].discard)(product)
    return {store: frozenset(products) for store, products in {**ranges, **changed}.items() if products}
