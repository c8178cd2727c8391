"""The files that hold a shop's history: the database, its last good copy, and format 1's `shop.json`."""

import logging
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from retail_uda.files import file_version, remove_partials, replacing, write_bytes
from retail_uda.shop.database import SHOP_FORMAT, DamagedShop, Database, in_memory, reading, writing
from retail_uda.shop.format_1 import migrate

REPAIR = "Run `retail-uda products MODEL --repair`."
_MARK = b'{"format": %d}' % SHOP_FORMAT
log = logging.getLogger(__name__)


class Storage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._database, self._copy = folder / "shop.sqlite", folder / "last-good.sqlite"
        self._index = folder / "shop.json"
        self._fault: tuple[object, str] | None = None
        self._checked: object = None
        self._migrated: tuple[object, bytes] | None = None

    @property
    def damage(self) -> str | None:
        """What was found wrong with the database, until its file changes. The last good copy is read meanwhile."""
        fault = self._fault
        return fault[1] if fault and fault[0] == file_version(self._database) else None

    def version(self) -> tuple[int, ...] | None:
        """Differs after every change. None where nothing has been stored."""
        return file_version(self._database) or file_version(self._copy) or file_version(self._index)

    def identity(self) -> str:
        """Stays the same wherever the folder is moved. Empty where there is no shop that can be read."""
        try:
            return self.read(Database.identity) if self.version() else ""
        except DamagedShop:
            return ""

    def read[T](self, query: Callable[[Database], T]) -> T:
        try:
            if not (self._database.exists() or self._copy.exists()):
                with in_memory(self._unwritten()) as database:
                    return query(database)
            if not self.damage:
                version = file_version(self._database)
                try:
                    return _ask(self._database, query)
                except DamagedShop as error:
                    self._fault = version, f"{error} Its last good copy is in use. {REPAIR}"
            return _ask(self._copy, query)
        except DamagedShop as error:
            raise DamagedShop(
                f"No copy of the shop's history is whole. {error} Put the folder back from a backup, or else begin "
                f"afresh: {REPAIR}"
            ) from None

    def check(self) -> str | None:
        """What is wrong with any part of the database, which a read of the latest changes may not show."""
        try:
            if (version := self.version()) != self._checked:
                self.read(Database.check)
                self._checked = version
        except DamagedShop as error:
            return str(error)
        return self.damage

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Other writers wait meanwhile."""
        from filelock import FileLock  # It loads asyncio, which `predict` need not wait for.

        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            remove_partials(self.folder, older_than=0)
            yield

    @contextmanager
    def writing(self) -> Iterator[Database]:
        """Under the lock. What is added is stored whole or not at all."""
        new = not self._database.exists()
        with writing(self._database) as database:
            if new:
                self._begin(database)
            yield database
        try:
            self._keep_spares()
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
            if self._database.exists():
                self._keep_spares()
            return []
        self._set_aside(self._database)
        _copy(self._copy, self._database)
        return [f"Put back '{self._database}' from its last good copy."]

    def _unwritten(self) -> bytes:
        """The database of a shop that is new or still in format 1."""
        if not self._migrated or self._migrated[0] != file_version(self._index):
            version = file_version(self._index)
            with in_memory() as database:
                self._begin(database)
                self._migrated = version, database.content()
        return self._migrated[1]

    def _begin(self, database: Database) -> None:
        if self._index.exists():
            migrate(self._index, database)
        else:
            database.create(uuid4().hex[:16])

    def _keep_spares(self) -> None:
        _copy(self._database, self._copy)
        if self._index.exists() and self._index.read_bytes() == _MARK:
            return
        if self._index.exists() and not (old := self.folder / "shop.format-1.json").exists():
            _copy(self._index, old)
        # An older release then asks to be upgraded, where it would serve a stale range.
        write_bytes(self._index, _MARK)

    def _set_aside(self, path: Path) -> None:
        if path.exists():
            _copy(path, self.folder / "damaged" / f"{time.time_ns()}-{path.name}")


def _ask[T](path: Path, query: Callable[[Database], T]) -> T:
    with reading(path) as database:
        return query(database)


def _copy(source: Path, target: Path) -> None:
    with replacing(target) as partial:
        shutil.copyfile(source, partial)
