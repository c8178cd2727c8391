import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from retail_uda.cli.options import parse
from retail_uda.config.files import read_config
from retail_uda.config.recipes import Changes, settings_for, warn_of_idle
from retail_uda.config.settings import Settings, flag

HELP = """\
usage: retail-uda train --source CATALOGUE [--target CROPS...] --out RUN

Adapt a model from catalogue photos to a store's crops, and write RUN/model.onnx.

  --source CATALOGUE  A folder of product photos, or a web shop's CSV beside its photos.
  --target CROPS...   Folders of unlabelled store crops, and recordings of the checkout camera.
  --out RUN           The run's folder. The same command resumes an unfinished run.
  --from RUN          Start from this finished run. Products may be added and dropped.
  --labelled DIR      Store photos in one folder per product, to train on.
  --test DIR          Labelled photos to score. They never affect the model.
  --minutes N         About how long to take. Too few cost accuracy.
  --backbone NAME     The student: a name or a file of weights. (default: {backbone})
  --teacher NAME      The frozen teacher: a name, a file of weights, or none. (default: {teacher})
  --shop DIR          The folder of the shop's own changes. By default it lies beside the run.
  --config FILE.toml  Read settings from this file. Flags are laid over it.
  --help-all          List every setting, with the published methods and benchmarks.

Example: retail-uda train --source catalogue --target crops --out runs/first
"""


def read_settings(arguments: Sequence[str]) -> Settings:
    """The command line over the file over the recipe over the defaults."""
    given = read_given(arguments)
    warn_of_idle(settings := settings_for(**given), given)
    return settings


def read_given(arguments: Sequence[str]) -> Changes:
    """Only the settings that were typed, or stand in a file."""
    recipe = settings_for()
    own = argparse.ArgumentParser("retail-uda train", add_help=False, allow_abbrev=False)
    own.add_argument("--config", type=Path, action="append", default=[])
    own.add_argument("-h", "--help", action="store_true")
    own.add_argument("--help-all", action="store_true")
    options, arguments = own.parse_known_args(arguments)
    if options.help:
        print(HELP.format(backbone=recipe.backbone, teacher=recipe.teacher), end="")
        sys.exit()
    typed = {argument.partition("=")[0].replace("_", "-").replace(".no-", ".") for argument in arguments}
    parsed = parse(Settings, "train", arguments, default=recipe).flat()
    given = {name: value for path in options.config for name, value in read_config(path).items()}
    given |= {name: value for name, value in parsed.items() if flag(name) in typed}
    if options.help_all:
        parse(Settings, "train", ["--help"], default=settings_for(**given))
    return given


def main(arguments: Sequence[str]) -> None:
    settings = read_settings(arguments)
    from retail_uda.pipeline import train

    if model := train(settings):
        logging.getLogger(__name__).info("The run's reports are report.html and report.md in '%s'.", model.parent)
        print(model)
