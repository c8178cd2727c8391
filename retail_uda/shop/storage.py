"""The files that hold a shop's history: the database, its last good copy, and format 1's `shop.json`."""

import logging
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from retail_uda.files import file_version, remove_partials, replacing, write_json
from retail_uda.shop.database import SHOP_FORMAT, DamagedShop, Database, in_memory, reading, writing
from retail_uda.shop.format_1 import migrate

T = TypeVar("T")
REPAIR = "Run `retail-uda products MODEL --repair`."
log = logging.getLogger(__name__)


class Storage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._database, self._copy = folder / "shop.sqlite", folder / "last-good.sqlite"
        self._index = folder / "shop.json"
        self.damage: str | None = None
        """Why the last read had to use the copy."""

    def version(self) -> tuple[int, ...] | None:
        """Differs after every change. None where nothing has been stored."""
        return file_version(self._database) or file_version(self._copy) or file_version(self._index)

    def identity(self) -> str:
        """Stays the same wherever the folder is moved. Empty where there is no shop that can be read."""
        try:
            return self.read(Database.identity) if self.version() else ""
        except DamagedShop:
            return ""

    def read(self, query: Callable[[Database], T]) -> T:
        damage = None
        try:
            if self._database.exists() or self._copy.exists():
                try:
                    return _ask(self._database, query)
                except DamagedShop as error:
                    damage = f"{error} Its last good copy is in use. {REPAIR}"
                    with suppress(DamagedShop):
                        return _ask(self._copy, query)
                    raise
            with in_memory() as database:
                self._begin(database)
                return query(database)
        except DamagedShop as error:
            damage = None
            raise DamagedShop(f"{error} Put it back from a backup, or else start afresh: {REPAIR}") from None
        finally:
            self.damage = damage

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Other writers wait meanwhile."""
        from filelock import FileLock  # It loads asyncio, which `predict` need not wait for.

        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            remove_partials(self.folder, older_than=0)
            yield

    def require_sound(self) -> None:
        self.read(Database.check)
        if self.damage:
            raise DamagedShop(self.damage)

    @contextmanager
    def writing(self) -> Iterator[Database]:
        """Under the lock. What is added is stored whole or not at all."""
        new = not self._database.exists()
        with writing(self._database) as database:
            if new:
                self._begin(database)
            yield database
        try:
            _copy(self._database, self._copy)
            if new:
                self._mark_format()
        except OSError as error:
            log.warning("The change is stored, but its spare copy in '%s' is not: %s.", self.folder, error.strerror)

    def repair(self) -> list[str]:
        """Under the lock. Says what it did."""
        try:
            self.read(Database.check)
        except DamagedShop:
            for path in (self._database, self._copy, self._index):
                self._set_aside(path)
                path.unlink(missing_ok=True)
            with self.writing():
                pass
            return ["No copy of the history could be read, so the range is the model's again. The photos are kept."]
        if not self.damage:
            return []
        self._set_aside(self._database)
        _copy(self._copy, self._database)
        self.damage = None
        return [f"Put back '{self._database}' from its last good copy."]

    def _begin(self, database: Database) -> None:
        if self._index.exists():
            migrate(self._index, database)
        else:
            database.create(uuid4().hex[:16])

    def _mark_format(self) -> None:
        """An older release then asks to be upgraded, where it would serve a stale range."""
        if self._index.exists():
            _copy(self._index, self.folder / "shop.format-1.json")
        write_json(self._index, {"format": SHOP_FORMAT})

    def _set_aside(self, path: Path) -> None:
        if path.exists():
            _copy(path, self.folder / "damaged" / f"{time.time_ns()}-{path.name}")


def _ask(path: Path, query: Callable[[Database], T]) -> T:
    with reading(path) as database:
        return query(database)


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as partial:
        shutil.copyfile(source, partial)
