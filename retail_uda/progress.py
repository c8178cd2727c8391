"""Progress bars, on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(items: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """Quick work shows no bar, and a log file gets a line now and then, not ten a second."""
    interval = 0.2 if sys.stderr.isatty() else 20
    return tqdm(items, **{"leave": False, "delay": 2, "mininterval": interval, "maxinterval": interval} | options)
