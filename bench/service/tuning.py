"""Ordering a tuning, and what is known of those in the store."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from bench.decide.decision import Decision
from bench.errors import InputError
from bench.formats import percentages
from bench.order import Order
from bench.report.tuning import tuning_json
from bench.run import Run
from bench.service import comparing, erasing
from bench.service.assuming import assumptions_from
from bench.service.library import Library
from bench.service.options import Given, refuse
from bench.service.orders import order_from
from bench.service.pricing import checked_price
from bench.store import tunings
from bench.tuning import DEFAULT_BUDGET_S, Remit, Tuning
from bench.workload import Upload

FOR_THE_SAVING = ("peak_rps", "price", "currency")
OF_THE_REMIT = ("allow_answer_changes", "tolerated_loss", "keep")


class Found(NamedTuple):
    tuning: Tuning
    runs: dict[str, Run]
    """Its baseline and its best."""
    pair: Decision | None
    """The one against the other, where a gain was shown."""

    def as_json(self) -> dict[str, Any]:
        return tuning_json(*self)


def order_to_tune(library: Library, models: Sequence[str], given: Given) -> tuple[Order, Upload]:
    if not models:
        raise InputError("Name the models to tune.")
    if not {"task", "allow_answer_changes"} <= set(given):
        refuse(given, ["tolerated_loss"], "without both --task and --allow-answer-changes")
    # Before an hour is spent, and not after.
    currency = assumptions_from({x: given[x] for x in FOR_THE_SAVING if x in given}).currency
    if "price" in given:
        checked_price("monthly", given["price"], currency)
    loss = given.get("tolerated_loss")
    remit = Remit(
        may_change_answers="allow_answer_changes" in given,
        tolerated_loss_pts=None if loss is None else percentages.points(loss, "--tolerated-loss"),
        keeps=tuple(name.strip("-").replace("-", "_") for name in given.get("keep", ())),
    )
    measured = {x: value for x, value in given.items() if x not in (*FOR_THE_SAVING, *OF_THE_REMIT)}
    order, upload = order_from(library, models, {"budget": DEFAULT_BUDGET_S} | measured)
    return as_tuning(order, remit), upload


def as_tuning(order: Order, remit: Remit) -> Order:
    if endpoint := next((side.endpoint for side in order.sides if side.endpoint), None):
        raise InputError(f"{endpoint} cannot be tuned, as Sizeup does not start its engine.")
    return replace(order, tunes=remit)


def stored(library: Library) -> dict[str, Tuning]:
    with library.open() as db:
        return tunings.list_tunings(db)


def of_job(library: Library, job_id: int) -> list[Tuning]:
    with library.open() as db:
        return list(tunings.tunings_of_job(db, job_id).values())


def runs_of(library: Library, tuning: Tuning) -> dict[str, Run]:
    """Its baseline and then its best, where they have not been deleted."""
    here = library.runs()
    return {x: library.load(x) for x in (tuning.baseline, tuning.best) if x and x in here}


def found(library: Library, tuning: Tuning, given: Given) -> Found:
    """Of `given`, only the traffic and the price are used."""
    runs = runs_of(library, tuning)
    if len(runs) < 2:
        return Found(tuning, runs, None)
    asked = {name: given[name] for name in FOR_THE_SAVING if name in given}
    asked |= {"sla": str(tuning.sla)} | ({"price": [given["price"]]} if "price" in given else {})
    return Found(tuning, runs, comparing.compare(library, list(runs), asked).decision)


def consequences(library: Library, tuning_id: str) -> list[str]:
    """Sentences on what `delete` would do with its text, to be shown first."""
    return erasing.consequences(library, tuning_id, "tuning")


def delete(library: Library, tuning_id: str) -> list[str]:
    """Erases it, its trials and any text that nothing else uses. Says what became of that text."""
    return erasing.erase(library, lambda db: tunings.delete_tuning(db, tuning_id))
