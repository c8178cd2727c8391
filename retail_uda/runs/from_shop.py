"""What a run takes from its shop: photos to train on, and the decisions that its model file carries."""

from collections.abc import Collection
from pathlib import Path

from retail_uda.config.settings import Settings
from retail_uda.photos.folders import PhotoSet, read_labelled
from retail_uda.runs.folder import RunFolder, ShopPhotos
from retail_uda.shop.decisions import STORE_ONLY, Decision, ShopState, by_topic, holding
from retail_uda.shop.finding import require_given, run_record, shop_of_catalogue, shop_of_run
from retail_uda.shop.folder import Shop
from retail_uda.shop.product_table import ProductTable


def find_shop(settings: Settings, run: RunFolder, products: Collection[str]) -> Shop:
    """That of the run itself, of the run that it starts from, or of the runs beside it."""
    assert settings.source
    given = settings.shop
    for earlier in (run.path, settings.from_run):
        if earlier and run_record(earlier).get("shop"):
            if given:
                require_given(given, earlier)
            return Shop(given or shop_of_run(earlier))
    return Shop(shop_of_catalogue(settings.source, products, run.path, given))


def shop_photos(shop: Shop, state: ShopState, photographed: Collection[str]) -> ShopPhotos:
    """The photos that a sync took from the catalogue are left out while the catalogue has its own."""
    enrolled = {
        product: kept
        for product, names in state.grouped("photo").items()
        if (kept := [n for n in names if state.value("photo", product, n) == "staff" or product not in photographed])
    }
    return ShopPhotos(enrolled, shop.corrected(state))


def labelled_photos(given: Path | None, shop: Shop, names: ShopPhotos) -> PhotoSet:
    """The shop's corrections, and those of `--labelled`. A shop's `labelled` folder is read through its history."""
    own = shop.corrections(names.corrections)
    if not given or given.resolve() == shop.labelled.resolve():
        return own
    other = Shop(given.parent)
    return (other.corrections() if given == other.labelled and other.version() else read_labelled(given)) + own


def decisions_over(table: ProductTable, state: ShopState, now: float) -> list[Decision]:
    """The shop's decisions that hold against a table that is read `now`."""
    shared = (decision for decision in state.decisions.values() if decision.kind not in STORE_ONLY)
    renamed = {
        product: {"name": row["name"]}
        for product, row in table.items()
        if row.get("name") and state.value("listed name", product, default=row["name"]) != row["name"]
    }
    return list(by_topic(holding(shared, {}, table, now) + table_changes({}, renamed, now)).values())


def table_changes(before: ProductTable, after: ProductTable, now: float) -> list[Decision]:
    changes = []
    for product in sorted(before.keys() | after.keys()):
        old, new = before.get(product, {}), after.get(product, {})
        for column in old | new:
            if (text := new.get(column)) != old.get(column):
                changes.append(Decision("detail", product, column, text, now))
                if column == "name":
                    changes.append(Decision("listed name", product, "", text or "", now))
    return changes
