import gc
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from retail_uda.cli.options import ModelOptions, Switch, parse


@dataclass(frozen=True, kw_only=True)
class Options(ModelOptions):
    """Serve the staff page and the HTTP API.

    A password in RETAIL_UDA_PASSWORD guards every route. One in RETAIL_UDA_TILL_PASSWORD recognises and corrects,
    but cannot change the range.

    Example: retail-uda app runs/first/model.onnx --test test
    """

    port: int = 7860
    host: str = "127.0.0.1"
    """Any address but loopback needs a password, and --certificate or --tls-proxy."""
    test: tuple[Path, ...] = ()
    """Test sets to offer on the Evaluate tab."""
    certificate: Path | None = None
    """Serve HTTPS with this PEM certificate. Browsers need that for a camera on another machine."""
    key: Path | None = None
    """The certificate's private key."""
    tls_proxy: Switch = False
    """A reverse proxy in front of this server ends TLS, so passwords may arrive over plain HTTP."""
    collect_megabytes: float = 200
    """Stop collecting unlabelled crops at this size."""


def run(options: Options) -> None:
    from retail_uda.app.access import Access

    password, till_password = os.environ.get("RETAIL_UDA_PASSWORD"), os.environ.get("RETAIL_UDA_TILL_PASSWORD")
    access = Access(password, till_password, options.tls_proxy)
    access.check(options.host, https=bool(options.certificate))

    from retail_uda.app.listening import configure, serve
    from retail_uda.app.server import create_app
    from retail_uda.app.service import Service

    gc.freeze()  # Else each full collection walks all that Gradio has imported, while the tills wait.
    service = Service(options.model, options.device, options.shop)
    app = create_app(service, options.test, access, options.collect_megabytes)
    serve(configure(app, options.certificate, options.key), options.host, options.port)


def main(arguments: Sequence[str]) -> None:
    run(parse(Options, "app", arguments))
