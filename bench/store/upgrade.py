"""Upgrades the documents of links that earlier releases stored to today's format.

This is the only module that knows the older formats. Each step works on plain JSON values, so it
stays right however the live types change. The store's tables are upgraded by `schema` instead.
"""

from typing import Any

import msgspec

from bench.core.errors import InputError

LINK_FORMAT = 3
Document = dict[str, Any]

_PRICE_FIELDS = {"monthly": "price", "hourly": "hourly_price", "own": "purchase"}


class _Header(msgspec.Struct):
    format: int


def upgrade_link(document: bytes) -> bytes:
    """Returns a link's JSON in today's format. The stored copy is left as it is."""
    stored_format = msgspec.json.decode(document, type=_Header).format
    if stored_format > LINK_FORMAT:
        raise InputError("This link was made by a newer Sizeup. Upgrade this one to open it.")
    if stored_format == LINK_FORMAT:
        return document
    link = msgspec.json.decode(document)
    if stored_format == 1:
        _link_1_to_2(link)
    _link_2_to_3(link)
    return msgspec.json.encode(link)


def _link_1_to_2(link: Document) -> None:
    """Turns format 1's two runs, `a` and `b`, into format 2's list of entrants."""
    question = link["scenario"]
    question["entrants"] = [{"run": question.pop(place)} for place in "ab"]


def _link_2_to_3(link: Document) -> None:
    """Gathers each candidate from format 2's entrant, frozen figures and assumptions."""
    question = link.pop("scenario")
    by_place = zip("abcdefgh", question.pop("entrants"), link["candidates"], strict=False)
    link["candidates"] = [
        _candidate(entrant, frozen, *_take_values_of_place(question["assumptions"], place))
        for place, entrant, frozen in by_place
    ]
    # Until then a fleet rented by the hour always scaled, a profile had no room for bursts, and
    # an owned card drew its full power all month.
    question["assumptions"] |= {"autoscale": True, "burst_factor": 1.0, "idle_power_pct": 100.0}
    link |= question
    _move_authors_note(link["report"])
    link["format"] = 3


def _candidate(
    entrant: Document, frozen: Document, prices_by_place: Document, quality_by_place: float | None
) -> Document:
    prices = entrant.get("prices", {}) | prices_by_place
    if "monthly" not in prices and frozen.get("stated_price"):
        prices["monthly"] = {"money": frozen["stated_price"], "origin": "stated"}
    figures = ("name", "capacity", "input_tokens", "output_tokens", "card_watts")
    return {
        "evidence": _evidence(entrant["run"]),
        "prices": prices,
        "quality": entrant.get("quality") if quality_by_place is None else quality_by_place,
        "score": entrant.get("score"),
        "safety": entrant.get("safety"),
        **{name: frozen.get(name) for name in figures},
    }


def _evidence(run: Document) -> Document:
    """Returns the evidence that a run of format 2 stood for.

    There, a run with no steps stood in for a hosted API or a set-up that did not fit.
    """
    subject = {name: run[name] for name in ("id", "model", "workload")}
    if not run.get("steps") and run["id"].startswith("api:"):
        return {"kind": "hosted_api", **subject}
    if not run.get("steps") and run["source"] == "predicted":
        details = {"setup": run.get("setup", {}), "reason": run.get("credit", "")}
        return {"kind": "does_not_fit", **subject, **details}
    return {"kind": "run", "run": run}


def _move_authors_note(report: Document) -> None:
    """Moves the author's note to its own field. Format 2 kept it among the sections."""
    for section in report.get("sections", []):
        if section["title"] in ("Note", "The author's note on the original"):
            report["sections"].remove(section)
            report["note"] = section
            return


def _take_values_of_place(assumptions: Document, place: str) -> tuple[Document, float | None]:
    """Removes fields such as `price_a`, and returns the prices and quality score that they gave."""
    currency = assumptions.pop(f"currency_{place}", "GBP")
    assumptions.pop(f"capacity_{place}", None)  # only the Budget page used it, never a link
    prices = {}
    for way, field in _PRICE_FIELDS.items():
        if amount := assumptions.pop(f"{field}_{place}", None):
            prices[way] = {"money": {"amount": amount, "currency": currency}}
    return prices, assumptions.pop(f"quality_{place}", None)
