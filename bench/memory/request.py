"""Declares the options of the `fit` command and method."""

from typing import Annotated

from bench.core.options import Group, Option, Options
from bench.core.setups import SERVER_SETTINGS, EngineOptions

_SERVER_OPTIONS = tuple(setting.name for setting in SERVER_SETTINGS)


class FitRequest(Options, frozen=True, kw_only=True):
    """Asks whether a model fits on a GPU."""

    model: Annotated[
        str,
        Option("A catalogue name, a Hugging Face id, a folder or a config.json.", positional=True),
    ]
    gpu: Annotated[
        str | None,
        Option(
            "A GPU's name, or its usable memory, such as 16GiB.",
            "your own, or an RTX 3090",
            python_types=(int,),
        ),
    ] = None
    engine: Annotated[EngineOptions, Group(only=_SERVER_OPTIONS, one_model=True)] = EngineOptions()
