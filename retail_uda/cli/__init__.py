"""The command line. Each command's module is imported only when it is run, so that `predict` starts at once."""

import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from retail_uda.errors import UserError

COMMANDS = {
    "demo": "Adapt on a built-in store, score the model and serve the app",
    "train": "Adapt a model from catalogue photos to store crops",
    "export": "Write a finished run as one ONNX file",
    "predict": "Recognise the products in photos",
    "watch": "Follow a camera or a recording, and answer once for each item",
    "crops": "Turn recordings into a folder of store crops",
    "evaluate": "Score a model on labelled photos, or compare two",
    "calibrate": "Set the threshold for `accepted` from labelled crops",
    "check": "Say whether a crop shows the product that was scanned",
    "review": "Ask about groups of store crops, and take in the answers",
    "enrol": "Add a product from a few photos, without training",
    "products": "List, rename, remove and restore products",
    "sync": "Take in a catalogue's new, dropped and repriced products, without training",
    "app": "Serve the staff page and the HTTP API",
    "synthesize": "Add hands, blur and noise to catalogue photos",
    "analyze": "Draw what a run has learnt",
    "table": "Score methods on a public data set, beside the published figures",
}
_TRAIN_EXTRA = {
    "torch",
    "torchvision",
    "timm",
    "accelerate",
    "onnx",
    "onnxscript",
    "safetensors",
    "sklearn",
    "scipy",
    "matplotlib",
}


def main(arguments: Sequence[str] | None = None) -> None:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if command not in COMMANDS:
        _explain(command)
    _set_up_output()
    try:
        import_module(f"retail_uda.cli.{command}").main(rest)
        sys.stdout.flush()
    except UserError as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        sys.exit(f"Error: {error.strerror or error}" + (f": '{error.filename}'." if error.filename else "."))
    except ModuleNotFoundError as error:
        if error.name not in _TRAIN_EXTRA:
            raise
        sys.exit(f"Error: `{command}` needs the training libraries. Install them with: pip install 'retail-uda[train]'")
    except KeyboardInterrupt:
        print(
            "Stopped." + " The same command resumes the run." * (command in ("train", "demo", "table")), file=sys.stderr
        )
        sys.exit(130)


def _explain(command: str) -> None:
    if command == "--version":
        print(import_module("importlib.metadata").version("retail-uda"))
        sys.exit()
    usage = "\n".join(
        [
            "usage: retail-uda COMMAND [--help]",
            "",
            *(f"  {name:12}{about}" for name, about in COMMANDS.items()),
            "",
            "Example: retail-uda train --help",
        ]
    )
    if command in ("-h", "--help"):
        print(usage)
        sys.exit()
    sys.exit(f"Error: There is no command '{command}'.\n\n{usage}" if command else usage)


def _set_up_output() -> None:
    log = logging.getLogger("retail_uda")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
