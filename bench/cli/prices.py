"""`sizeup price` and `sizeup score`, which keep the user's own values in the store."""

from typing import Annotated

import typer

from bench.cli.options import Json
from bench.cli.output import print_json, print_table, say
from bench.compare.request import PriceRequest
from bench.core.document import Table
from bench.core.setups import Precision


def price(request: PriceRequest, as_json: Json = False) -> None:
    """Keep a price for every comparison to use, or show a GPU's or an API's list price."""
    from bench.service import pricing
    from bench.service.library import Library

    rows = pricing.change_prices(Library(), request)
    if as_json:
        return print_json([row._asdict() for row in rows])
    if not rows:
        is_a_look_up = request.name and not request.forget
        lack = "No price is known for it." if is_a_look_up else "No price is kept."
        example = "'RTX 3090' --monthly 120"
        if request.name == "api":
            example = "api --input 0.15 --output 0.6"
        return say(f"{lack} Give one like this: sizeup price {example}")
    cells = [
        [row.thing, row.kind, f"{row.amount:,.10g} {row.currency}", row.source or row.origin]
        for row in rows
    ]
    print_table(Table(["For", "Kind", "Price", "From"], cells))


def score(
    name: Annotated[str | None, typer.Argument(help="A model, or one of its runs.")] = None,
    value: Annotated[float | None, typer.Argument(help="On any scale; higher is better.")] = None,
    precision: Annotated[
        Precision | None, typer.Option(help="[default: the model's usual one]")
    ] = None,
    forget: Annotated[bool, typer.Option("--forget", help="Forget your score.")] = False,
    as_json: Json = False,
) -> None:
    """Keep your own quality score for a model, or list those that are kept."""
    from bench.service import pricing
    from bench.service.library import Library

    scores = pricing.change_scores(Library(), name, value, precision, forget)
    if as_json:
        return print_json([{"model": model, "score": kept} for model, kept in scores.items()])
    print_table(Table(["Model", "Score"], [[model, f"{kept:g}"] for model, kept in scores.items()]))
