"""Where staff's corrections lie. `labelled/` shows those that stand as product folders, for any program to read."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from retail_uda.ids import id_of_folder, product_folder
from retail_uda.photos.folders import subfolders, walk_photos
from retail_uda.shop.decisions import Decision, ShopState, topic


class Corrections:
    def __init__(self, labelled: Path, withdrawn: Path) -> None:
        self._labelled, self._withdrawn = labelled, withdrawn

    def names(self, state: ShopState) -> dict[str, list[str]]:
        """Those of the history, and any photos that format 1 or somebody's own hand has put in the folders."""
        names = state.grouped("correction")
        for folder in subfolders(self._labelled) if self._labelled.is_dir() else []:
            product = id_of_folder(folder.name)
            for path in walk_photos(folder):
                name = Path(path).relative_to(folder).as_posix()
                if topic("correction", product, name) not in state.decisions:
                    names.setdefault(product, []).append(name)
        return {product: sorted(own) for product, own in sorted(names.items())}

    def path(self, product: str, name: str) -> Path:
        shown, hidden = self._places(product, name)
        return shown if shown.exists() else hidden

    def file(self, decisions: Iterable[Decision]) -> None:
        """Move the files to match. The history says what counts, so a move that fails loses nothing."""
        for decision in decisions:
            if decision.kind == "correction":
                shown, hidden = self._places(decision.subject, decision.key)
                with suppress(OSError):  # `renames` leaves no empty product folder, which readers would refuse.
                    os.renames(*((hidden, shown) if decision.value else (shown, hidden)))

    def _places(self, product: str, name: str) -> tuple[Path, Path]:
        digest = hashlib.sha256(ascii((product, name)).encode()).hexdigest()[:24]
        return product_folder(self._labelled, product) / name, self._withdrawn / (digest + Path(name).suffix)
