"""Which columns of a product table mean what."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Columns:
    """The product table's columns."""
