from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional, arg

from retail_uda.cli.options import parse, printable
from retail_uda.config.columns import Columns
from retail_uda.errors import UserError
from retail_uda.recordings.scan_log import LogColumns, read_scan_log
from retail_uda.recordings.times import read_moment


@dataclass(frozen=True)
class Options:
    """Turn a fixed camera's recordings into a folder of store crops: a few sharp ones of each item.

    Example: retail-uda crops monday.mp4 --out monday --scans monday.csv --catalogue catalogue
    """

    sources: Annotated[Positional[tuple[Path, ...]], arg(metavar="VIDEO_OR_DIR...")]
    """Recordings, or folders of recordings or of whole frames."""
    out: Path
    scans: Path | None = None
    """A CSV of time and barcode. Crops are then sorted into OUT/labelled, OUT/test and OUT/unlabelled."""
    catalogue: Path | None = None
    """A catalogue or product table that gives each barcode's product. Without it, the barcode is the id."""
    start: tuple[str, ...] = ()
    """When each recording began, if its name does not say. It helps to place a short one in a long log."""
    log: LogColumns = field(default_factory=LogColumns)
    """The scan log's columns."""
    columns: Columns = field(default_factory=Columns)


def main(arguments: Sequence[str]) -> None:
    options = parse(Options, "crops", arguments)
    from retail_uda.recordings.barcodes import products_by_barcode
    from retail_uda.recordings.crops import write_crops
    from retail_uda.recordings.labels import Labeller
    from retail_uda.shop.catalogue import read_catalogue

    if not options.sources:
        raise UserError("Name at least one recording, or a folder of whole frames.")
    if not options.scans and (options.start or options.log != LogColumns()):
        raise UserError("--start and --log describe a scan log. Give it with --scans.")
    if options.start and (len(options.start) != len(options.sources) or any(map(Path.is_dir, options.sources))):
        raise UserError("--start needs one time for each recording, in the same order, and takes no folders.")
    labeller = Labeller(
        read_scan_log(options.scans, options.log) if options.scans else None,
        products_by_barcode(read_catalogue(options.catalogue, options.columns, {})) if options.catalogue else None,
        {video: read_moment(start, "--start") for video, start in zip(options.sources, options.start, strict=False)},
    )
    out = write_crops(options.sources, options.out, labeller if options.scans or options.catalogue else None)
    print(printable(str(out)))
