"""Finding products by what staff type. The page gets a screenful, however large the range is."""

import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from retail_uda.recognition.answers import name_of
from retail_uda.recognition.classifier import Classifier
from retail_uda.recognition.model_file import ModelInfo
from retail_uda.recognition.products import Product


@dataclass(frozen=True)
class Matches:
    products: list[Product]
    matches: int
    """How many there are, listed or not."""


class Search:
    def __init__(self) -> None:
        self._index: tuple[ModelInfo | None, list[tuple[str, str]]] = None, []

    def find(self, classifier: Classifier, query: str, most: int, sold_here: bool = False) -> Matches:
        """The products that have every word. Those with the whole query as an id, name or barcode come first."""
        words = _plain(query).split()
        rows = self._rows(classifier.info)
        for word in words:
            rows = [row for row in rows if word in row[0]]
        if sold_here:
            sold = classifier.products.range_of()
            rows = [row for row in rows if row[1] in sold]
        whole = f"\n{' '.join(words)}\n"
        best = sorted(rows, key=lambda row: whole not in row[0])[:most]
        return Matches([classifier.products.get(product) for _, product in best], len(rows))

    def _rows(self, info: ModelInfo) -> list[tuple[str, str]]:
        """Each product that is not removed, by name, with its texts on a line each."""
        indexed, rows = self._index
        if indexed is not info:
            texts = {
                product: ("", name_of(product, info), product, *info.details.get(product, {}).values(), "")
                for product in set(info.products).difference(info.removed)
            }
            rows = sorted((_plain("\n".join(own)), product) for product, own in texts.items())
            self._index = info, rows
        return rows


@lru_cache(50_000)
def _plain(text: str) -> str:
    return "".join(
        letter for letter in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(letter)
    )
