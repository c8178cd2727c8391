"""Errors that a user can mend."""

from collections.abc import Iterable


class UserError(ValueError):
    """A mistake in the input. Its message names the cause, and is shown without a traceback."""


class PhotoError(UserError):
    """One photo cannot be read."""


def name_some(names: Iterable[object], most: int = 8) -> str:
    """List names for a message, without letting thousands of them bury it."""
    quoted = [f"'{name}'" for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def check_format(found: int, known: int, what: object) -> None:
    """Refuse a stored file that a later release wrote."""
    if found > known:
        raise UserError(f"{what} has format {found}, and this release reads up to {known}. Upgrade retail-uda.")
