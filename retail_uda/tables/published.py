"""The papers' own figures, in percent: Jang et al., WACV 2024, tables 1 to 4, and Sun et al., CVPR 2022, supplement.

Each row follows the benchmark's tasks in order, and ends with the published mean. Jang et al. kept the epoch with
the best target accuracy, so their figures compare with our oracle.
"""

import statistics
from collections.abc import Sequence
from pathlib import Path

from retail_uda.photos.public_sets import BENCHMARKS

_ROWS: dict[tuple[str, str], dict[str, tuple[float, ...]]] = {
    ("office31", "base"): {
        "source-only": (90.4, 91.2, 81.1, 99.2, 80.6, 100.0, 90.4),
        "ssrt": (98.6, 97.7, 83.5, 99.2, 82.2, 100.0, 93.5),
        "sdat": (98.6, 98.9, 84.9, 99.2, 84.9, 100.0, 94.4),
        "sdat+nvc": (99.2, 98.4, 85.1, 99.2, 85.6, 100.0, 94.6),
    },
    ("officehome", "base"): {
        "source-only": (54.7, 83.0, 87.2, 77.3, 83.4, 85.5, 74.4, 50.9, 87.2, 79.6, 53.8, 88.8, 75.5),
        "cdan": (62.6, 82.9, 87.2, 79.2, 84.9, 87.1, 77.9, 63.3, 88.7, 83.1, 63.5, 90.8, 79.3),
        "ssrt-baseline": (67.0, 85.7, 88.1, 80.1, 84.1, 86.7, 79.5, 67.0, 89.4, 83.6, 70.2, 91.2, 81.1),
        "ssrt-baseline+mixup": (71.3, 86.7, 88.8, 82.5, 84.8, 87.6, 82.9, 71.7, 90.8, 85.5, 74.4, 91.4, 83.2),
        "ssrt-baseline+vat": (71.5, 89.4, 90.5, 86.1, 88.5, 89.3, 84.6, 72.2, 90.8, 86.6, 72.8, 92.5, 84.6),
        "ssrt": (75.2, 89.0, 91.1, 85.1, 88.3, 90.0, 85.0, 74.2, 91.3, 85.7, 78.6, 91.8, 85.4),
        "sdat": (74.1, 88.1, 91.6, 87.0, 90.0, 89.9, 84.3, 71.5, 91.6, 87.0, 74.5, 93.2, 85.2),
        "sdat+nvc": (75.1, 89.0, 91.5, 86.4, 88.6, 90.2, 84.8, 73.7, 91.7, 87.1, 74.6, 92.9, 85.5),
    },
    ("visda", "base"): {
        "cdan": (79.6,),
        "ssrt-baseline": (85.2,),
        "ssrt-baseline+mixup": (88.2,),
        "ssrt-baseline+vat": (88.5,),
        "ssrt": (88.8,),
        "sdat": (89.7,),
        "sdat+nvc": (91.4,),
    },
    ("domainnet", "base"): {
        "source-only": (38.1,),
        "ssrt-baseline": (38.5,),
        "ssrt-baseline+vat": (41.1,),
        "ssrt": (45.2,),
    },
    ("domainnet", "small"): {"source-only": (32.7,), "ssrt-baseline": (34.9,), "ssrt": (38.4,)},
    ("retail71", "small"): {
        "source-only": (44.9,),
        "source-only+rs": (52.3,),
        "dann": (90.8,),
        "cdan": (93.0,),
        "cdan-e": (92.1,),
        "sdat": (93.7,),
        "sdat+rs": (94.9,),
        "sdat+nvc": (94.4,),
        "sdat+nvc+rs": (95.9,),
    },
    ("retail71", "tiny"): {
        "source-only": (38.4,),
        "source-only+rs": (46.1,),
        "dann": (87.3,),
        "cdan": (89.2,),
        "cdan-e": (89.1,),
        "sdat": (90.9,),
        "sdat+rs": (93.6,),
        "sdat+nvc": (92.7,),
        "sdat+nvc+rs": (94.5,),
    },
}


def published(benchmark: str, backbone: str, method: str, tasks: Sequence[str]) -> tuple[str, float | None]:
    """The published backbone of this size, or else the largest, and its mean over these tasks where known."""
    sizes, every_task = [size for name, size in _ROWS if name == benchmark], BENCHMARKS[benchmark].tasks
    size = next((size for size in sizes if size in Path(backbone).name), sizes[0])
    rows = {frozenset(name.split("+")): row for name, row in _ROWS[benchmark, size].items()}
    row = rows.get(frozenset(method.split("+")), ())
    if row and set(tasks) == set(every_task):
        return size, row[-1]
    return size, statistics.mean(row[every_task.index(task)] for task in tasks) if len(row) > 1 else None
