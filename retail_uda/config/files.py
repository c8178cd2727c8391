"""Settings as people write them down: a TOML file, or the arguments of a Python call."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from retail_uda.config.recipes import Changes
from retail_uda.config.settings import Settings
from retail_uda.errors import UserError, name_some

_PATHS = ("out", "source", "target", "labelled", "test", "from_run", "shop", "hands", "root", "machine.cache")
_NAMES_OR_PATHS = ("backbone", "teacher")


def flattened(written: Mapping[str, Any], group: str = "") -> Changes:
    """Under the names of `Settings.flat`. A key may be spelt as its flag is, and a group may be a table."""
    known = Settings().flat()
    changes: Changes = {}
    for key, value in written.items():
        name = group + {"from": "from_run"}.get(key, key.replace("-", "_"))
        if isinstance(value, Mapping):
            changes |= flattened(value, f"{name}.")
        else:
            changes[f"machine.{name}" if f"machine.{name}" in known else name] = value
    if unknown := [name for name in changes if name not in known]:
        raise UserError(f"There is no setting {name_some(unknown)}. `train --help-all` lists them.")
    return changes


def read_config(path: Path) -> Changes:
    """Its paths count from the file's own folder."""
    try:
        changes = flattened(tomllib.loads(path.read_text("utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise UserError(f"'{path}' is not valid TOML in UTF-8: {error}.") from None

    def beside(value: Any) -> Any:
        if isinstance(value, list):
            return [beside(one) for one in value]
        return str(path.parent / value) if isinstance(value, str) else value

    files = [name for name in _NAMES_OR_PATHS if (path.parent / str(changes.get(name))).is_file()]
    return changes | {name: beside(changes[name]) for name in (*_PATHS, *files) if name in changes}
