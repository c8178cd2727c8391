import logging
from collections.abc import Sequence

from retail_uda.cli.options import parse
from retail_uda.config.recipes import settings_for
from retail_uda.config.settings import Settings, flag


def read_settings(arguments: Sequence[str]) -> Settings:
    """The command line over the recipe over the defaults."""
    typed = {argument.partition("=")[0].replace("_", "-").replace(".no-", ".") for argument in arguments}
    parsed = parse(Settings, "train", arguments).flat()
    return settings_for(**{name: value for name, value in parsed.items() if flag(name) in typed})


def main(arguments: Sequence[str]) -> None:
    settings = read_settings(arguments)
    from retail_uda.pipeline import train

    if model := train(settings):
        logging.getLogger(__name__).info("The run's report is '%s'.", model.with_name("report.md"))
        print(model)
