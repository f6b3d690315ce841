"""Turns the options of a comparison or a ranking into `Assumptions`."""

from typing import Any

from bench.core.assumptions import AMOUNT_RANGES, Assumptions
from bench.core.errors import InputError
from bench.core.money import Money, parse_currency
from bench.core.option_groups import AssumptionOptions
from bench.core.sla import parse_sla
from bench.formats import typed_numbers
from bench.formats.text import read_file
from bench.formats.traffic import read_traffic
from bench.formats.traffic_choice import TrafficChoice


def assumptions_from(options: AssumptionOptions) -> Assumptions:
    """Reads and checks the options. Prices and scores are left out, as they go to candidates."""
    declared = options.declared()
    fields = {
        declared[name].alias or name: _parsed(name, value)
        for name, value in options.chosen().items()
        if declared[name].is_assumption
    }
    if options.profile:
        choice = TrafficChoice(options.profile_unit, options.profile_series)
        traffic = read_traffic(options.profile.name, read_file(options.profile), choice)
        fields = {"growth_pct": traffic.profile_detail.growth_for_budget} | fields
        fields |= traffic._asdict()
    else:
        options.refuse(["profile_unit", "profile_series"], "without --profile")
    form = _form_of_the_traffic(options)
    fields["traffic_by"] = options.traffic_by or form
    if options.purchase and not options.price:
        fields.setdefault("pay", "own")
    if fields.get("autoscale"):  # only rent by the hour can scale
        fields.setdefault("pay", "hourly")
    for name in AMOUNT_RANGES.keys() & fields.keys():
        AMOUNT_RANGES[name].check(fields[name])
        fields[name] = Money(fields[name], fields.get("currency", Assumptions().currency))
    return Assumptions(**fields)


def _parsed(name: str, value: Any) -> Any:
    """Reads an option that users give as text. Any other is already what `Assumptions` holds."""
    match name:
        case "sla":
            return parse_sla(value)
        case "currency":
            return parse_currency(value)
        case "min_accuracy":
            return typed_numbers.percent(value, "--min-accuracy")
        case "tolerated_loss":
            return typed_numbers.points(value, "--tolerated-loss")
    return value


def _form_of_the_traffic(options: AssumptionOptions) -> str:
    forms = {
        "peak": options.peak_rps,
        "day": options.requests_per_day,
        "profile": options.profile,
        "users": options.users,
    }
    stated = [form for form, value in forms.items() if value is not None]
    if len(stated) > 1:
        raise InputError("Give only one of --peak-rps, --requests-per-day, --users and --profile.")
    return stated[0] if stated else "peak"
