"""What the commands share."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import tyro
from tyro.conf import Positional

if TYPE_CHECKING:
    from retail_uda.recognition.classifier import Classifier

T = TypeVar("T")
Switch = tyro.conf.FlagCreatePairsOff[bool]


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: Annotated[Positional[Path], tyro.conf.arg(metavar="MODEL")]
    """The model file."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    shop: Path | None = None
    """The folder of enrolled products. By default the run's own, or `shop` beside a lone model file."""

    def classifier(self) -> "Classifier":
        from retail_uda.recognition.classifier import Classifier

        return Classifier(self.model, self.device, self.shop)


def parse(options: type[T], command: str, arguments: Sequence[str], **how: Any) -> T:
    return tyro.cli(options, prog=f"retail-uda {command}", args=arguments, **how)


def printable(text: str) -> str:
    """A name cannot start a new line or column, nor send the terminal a command."""
    return "".join(ascii(letter)[1:-1] if unicodedata.category(letter) == "Cc" else letter for letter in text)
