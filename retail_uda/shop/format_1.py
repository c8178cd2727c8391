"""The migration from format 1, in which `shop.json` held the range. The photo folders are used as they are."""

import hashlib
import json
from pathlib import Path
from typing import Any

from retail_uda.errors import check_format
from retail_uda.shop.database import SHOP_FORMAT, DamagedShop, Database, Step
from retail_uda.shop.decisions import Decision

# Format 1 kept no times. Its decisions come before every timed one, and between two of them a removal holds.
_DECIDED, _REMOVED = 1.0, 2.0


def migrate(index: Path, database: Database) -> None:
    """Fill a new database. It comes out alike every time, so a till that may not write migrates in memory."""
    content = index.read_bytes()
    try:
        stored = json.loads(content)
        check_format(stored["format"], SHOP_FORMAT, f"The shop folder '{index.parent}'")
        if stored["format"] == SHOP_FORMAT:
            raise DamagedShop(f"The database of the shop folder '{index.parent}' is missing.")
        changes = {f"Took over '{name}' from format 1": _steps(name, kept) for name, kept in stored["products"].items()}
        for model, accept in stored["accept"].items():
            threshold = Decision("accept", model, "", accept, _DECIDED)
            changes[f"Took over the threshold of model {model} from format 1"] = [(threshold, None)]
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, AttributeError) as error:
        raise DamagedShop(f"'{index}' is damaged: {error}.") from None
    database.create(hashlib.sha256(content).hexdigest()[:16])
    for summary, steps in changes.items():
        if steps:
            database.add(summary, steps)


def _steps(product: str, entry: dict[str, Any]) -> list[Step]:
    steps: list[Step] = [(Decision("photo", product, name, "staff", _DECIDED), None) for name in entry["photos"]]
    if entry["photos"]:
        steps.append((Decision("origin", product, "", "staff", _DECIDED), None))
    if entry["name"]:
        steps.append((Decision("detail", product, "name", entry["name"], _DECIDED), None))
    if (removed := entry["removed"]) is not None:
        steps.append((Decision("removed", product, "", removed, _REMOVED if removed else _DECIDED), False))
    return steps
