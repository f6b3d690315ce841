"""`sizeup fit`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from bench.cli.options import Json
from bench.cli.output import print_json, print_section, print_table, say, say_wrapped
from bench.core.document import Table
from bench.core.options import flag
from bench.memory.request import FitRequest

if TYPE_CHECKING:
    from bench.memory.remedies import Remedy

Full = Annotated[bool, typer.Option("--full", help="Also list the fit on every known GPU.")]


def fit(request: FitRequest, full: Full = False, as_json: Json = False) -> None:
    """Work out whether a model fits on a GPU, and how much KV cache is left."""
    from bench.memory.report import other_gpus_sentence
    from bench.service.library import Library
    from bench.service.memory_fit import fit_named

    result = fit_named(Library(), request)
    if as_json:
        return print_json(result.figures)
    report = result.report
    say_wrapped(f"{report.title} on {report.context}\n\n{report.headline} {report.reason}")
    if options := _options_for(result.remedies):
        say_wrapped(f"Try: {options}")
    for caveat in report.caveats:
        say_wrapped(caveat, "! ")
    for card in report.cards:
        say(f"\n{card.name}, {card.source}:")
        print_table(Table([], [[each.label, each.value, each.note] for each in card.figures]))
    if full:
        for section in report.sections:
            print_section(section)
    else:
        say_wrapped(f"\n{other_gpus_sentence(result.others)}\nEvery GPU: --full")


def _options_for(remedies: Sequence["Remedy"]) -> str:
    """Spells each remedy as the options that apply it."""

    def option(name: str, value: object) -> str:
        if value is None:
            return f"no {flag(name)}"
        return flag(name) if value is True else f"{flag(name)} {value}"

    spelt = (" ".join(option(*change) for change in each.changes.items()) for each in remedies)
    return ", or ".join(spelt)
