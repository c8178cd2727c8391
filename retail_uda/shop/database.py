"""A shop's history in SQLite. Rows are only ever added.

A change is made in a copy, which then takes the file's place. So a reader needs no lock and no right to write, and
never waits for a writer's disk.
"""

import json
import shutil
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from retail_uda.errors import UserError, check_format
from retail_uda.files import replacing
from retail_uda.shop.decisions import Change, Decision

SHOP_FORMAT = 2
# Text is stored as JSON, which also holds the ids that a format 1 model took from folder names that are not UTF-8.
_SCHEMA = f"""
PRAGMA user_version = {SHOP_FORMAT};
CREATE TABLE shop (id TEXT NOT NULL);
CREATE TABLE changes (number INTEGER PRIMARY KEY, time REAL NOT NULL, summary TEXT NOT NULL, undoes INTEGER);
CREATE TABLE decisions (
    number INTEGER PRIMARY KEY, change INTEGER NOT NULL REFERENCES changes, decision TEXT NOT NULL, before TEXT NOT NULL
);
"""

Step = tuple[Decision, Any]
"""A decision, and the value that undoing it brings back."""


class DamagedShop(UserError):
    """A file of the shop cannot be read."""


class Bookmark(NamedTuple):
    """The last decision that a reader has seen."""

    number: int
    text: str


class Page(NamedTuple):
    decisions: list[Decision]
    bookmark: Bookmark | None
    from_start: bool
    """What the reader saw before is no part of this history."""


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._sql = connection

    def create(self, identity: str) -> None:
        self._sql.executescript(_SCHEMA)
        self._sql.execute("INSERT INTO shop VALUES (?)", [identity])

    def identity(self) -> str:
        return self._sql.execute("SELECT id FROM shop").fetchone()[0]

    def add(self, summary: str, steps: Sequence[Step], undoes: int | None = None) -> Change:
        now = time.time()
        number = self._sql.execute("INSERT INTO changes VALUES (NULL, ?, ?, ?)", [now, json.dumps(summary), undoes])
        assert number.lastrowid
        rows = [(number.lastrowid, json.dumps(decision), json.dumps(before)) for decision, before in steps]
        self._sql.executemany("INSERT INTO decisions VALUES (NULL, ?, ?, ?)", rows)
        return Change(number.lastrowid, now, summary, undoes)

    def read_on(self, bookmark: Bookmark | None, most: int = -1) -> Page:
        """The decisions after the bookmark, or from the start where a backup has replaced the history."""
        query = "SELECT number, decision FROM decisions WHERE number >= ? ORDER BY number LIMIT ?"
        if bookmark and self._sql.execute(query, [bookmark.number, 1]).fetchone() != bookmark:
            bookmark = None
        rows = self._sql.execute(query, [bookmark.number + 1 if bookmark else 0, most]).fetchall()
        decisions = [Decision(*fields) for fields in json.loads(f"[{','.join(text for _, text in rows)}]")]
        return Page(decisions, Bookmark(*rows[-1]) if rows else bookmark, not bookmark)

    def history(self) -> list[Change]:
        changes, undone = [], set()
        for number, when, summary, undoes in self._sql.execute("SELECT * FROM changes ORDER BY number DESC"):
            changes.append(Change(number, when, json.loads(summary), undoes, number in undone))
            if number not in undone:
                undone.add(undoes)
        return changes

    def steps_of(self, change: int) -> list[Step]:
        rows = self._sql.execute("SELECT decision, before FROM decisions WHERE change = ? ORDER BY number", [change])
        return [(Decision(*json.loads(decision)), json.loads(before)) for decision, before in rows]

    def content(self) -> bytes:
        self._sql.commit()
        return self._sql.serialize()

    def check(self) -> None:
        if (verdict := self._sql.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict.splitlines()[-1])


@contextmanager
def reading(path: Path) -> Iterator[Database]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)) as sql:
            found, page_size = (sql.execute(f"PRAGMA {name}").fetchone()[0] for name in ("user_version", "page_size"))
            check_format(found, SHOP_FORMAT, f"The shop folder '{path.parent}'")
            if not found or path.stat().st_size % page_size:
                raise sqlite3.DatabaseError("it is cut short")
            yield Database(sql)
    except (sqlite3.Error, json.JSONDecodeError, TypeError) as error:
        raise DamagedShop(f"'{path}' cannot be read: {error if path.exists() else 'it is missing'}.") from None


@contextmanager
def writing(path: Path) -> Iterator[Database]:
    """The caller holds the shop's lock."""
    with replacing(path) as partial:
        if path.exists():
            shutil.copyfile(path, partial)
        try:
            with closing(sqlite3.connect(partial)) as sql, sql:
                sql.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                yield Database(sql)
        except sqlite3.OperationalError as error:
            raise OSError(None, str(error)) from None


@contextmanager
def in_memory(content: bytes = b"") -> Iterator[Database]:
    with closing(sqlite3.connect(":memory:")) as sql:
        if content:
            sql.deserialize(content)
        yield Database(sql)
