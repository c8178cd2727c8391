"""What the commands share."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, is_dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NewType, Union, get_args, get_origin, get_type_hints

import tyro
from tyro.conf import Positional

from retail_uda.errors import UserError

if TYPE_CHECKING:
    from retail_uda.recognition.classifier import Classifier

Switch = tyro.conf.FlagCreatePairsOff[bool]
Flags = NewType("Flags", str)
"""Another command's flags as one value, which may therefore begin with dashes."""


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: Annotated[Positional[Path], tyro.conf.arg(metavar="MODEL")]
    """The model file."""
    device: Literal["auto", "cpu", "cuda", "tensorrt"] = "auto"
    """`auto` takes CUDA where it works. TensorRT needs a file from `export --portable`."""
    shop: Path | None = None
    """The folder of enrolled products. By default the run's own, or `shop` beside a lone model file."""

    def classifier(self) -> Classifier:
        from retail_uda.recognition.classifier import Classifier

        return Classifier(self.model, self.device, self.shop)


def parse[T](options: type[T], command: str, arguments: Sequence[str], **how: Any) -> T:
    words = _without_repeats(options, arguments)
    return tyro.cli(options, prog=f"retail-uda {command}", args=words, config=[tyro.conf.DisallowNone], **how)


def _without_repeats(options: type, arguments: Sequence[str]) -> list[str]:
    """tyro keeps only a flag's last use. Lists are joined here, and two values for any other flag are refused."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    uses: list[list[str]] = [[]]
    first: dict[str, list[str]] = {}
    for word in arguments[:end]:
        if len(use := uses[-1]) == 1 and _hint(options, use[0].removeprefix("--")) is Flags and use is not uses[0]:
            use[0] += f"={word}"
        elif word.startswith("--"):
            uses.append([word])
        else:
            uses[-1].append(word)
    for use in uses[1:]:
        flag, values = _flag_and_values(use)
        hint = _hint(options, flag)
        if (earlier := first.setdefault(flag, use)) is use or hint is bool or get_origin(hint) is list:
            continue
        if ... in get_args(hint):
            earlier[:] = [f"--{flag}", *_flag_and_values(earlier)[1], *values]
            use.clear()
            continue
        count = len(get_args(hint)) if get_origin(hint) is tuple else 1
        if values[:count] != _flag_and_values(earlier)[1][:count]:
            raise UserError(f"--{flag} is given twice, with different values. It takes only one.")
    return [*chain.from_iterable(uses), *arguments[end:]]


def _flag_and_values(use: list[str]) -> tuple[str, list[str]]:
    flag, *joined = use[0].removeprefix("--").split("=", 1)
    return flag.replace("_", "-"), joined + use[1:]


def _hint(options: Any, flag: str) -> Any:
    """The type of a flag's field, without its `| None`."""
    for name in flag.replace("-", "_").split("."):
        options = get_type_hints(options).get(name.removeprefix("no_")) if is_dataclass(options) else None
    return get_args(options)[0] if get_origin(options) is Union else options


def printable(text: str) -> str:
    """A name cannot start a new line or column, nor send the terminal a command."""
    return "".join(ascii(letter)[1:-1] if unicodedata.category(letter) == "Cc" else letter for letter in text)
