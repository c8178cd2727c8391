import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from retail_uda.cli.options import ModelOptions, parse


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """Serve the staff page and the HTTP API. A password in RETAIL_UDA_PASSWORD then guards every route."""

    port: int = 7860
    host: str = "127.0.0.1"
    """Any address but loopback needs a password."""
    test: tuple[Path, ...] = ()
    """Test sets to offer on the Evaluate tab."""
    certificate: Path | None = None
    """Serve HTTPS with this PEM certificate. Browsers need that for a camera on another machine."""
    key: Path | None = None
    """The certificate's private key."""
    collect_megabytes: float = 200
    """Stop collecting unlabelled crops at this size."""


def run(options: Options) -> None:
    from retail_uda.app.server import check_address, create_app, serve
    from retail_uda.app.service import Service

    password = os.environ.get("RETAIL_UDA_PASSWORD")
    check_address(options.host, options.port, password)
    app = create_app(
        Service(options.model, options.device, options.shop), options.test, password, options.collect_megabytes
    )
    serve(app, options.host, options.port, options.certificate, options.key)


def main(arguments: Sequence[str]) -> None:
    run(parse(Options, "app", arguments))
