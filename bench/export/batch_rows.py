"""Adds the workbook's rows for a batch: its servers, hours and cost, against its deadline."""

from collections.abc import Sequence

from bench.compare import cost
from bench.compare.servers import DIGITS
from bench.core.assumptions import CAPACITY_RANGE, RANGES
from bench.core.prices import HOURS_A_MONTH
from bench.export.cost_formulas import Column, by_way, rounded_up
from bench.export.sheet import BudgetSheet


def _whole_number(value: str) -> str:
    return f"MAX(1,{rounded_up(value)})"


def batch_rows(sheet: BudgetSheet, columns: Sequence[Column]) -> None:
    assumptions, names = columns[0].assumptions, [each.server.name for each in columns]
    sheet.heading("The batch")
    sheet.numbers(
        "batch", "Requests in the batch", RANGES["batch_requests"], assumptions.batch_requests
    )
    sheet.numbers(
        "deadline", "Deadline (hours)", RANGES["deadline_hours"], assumptions.deadline_hours
    )
    servers = _whole_number("{server_hours}/{deadline}")
    if given := assumptions.batch_servers:
        sheet.numbers("given", "Servers that you have", RANGES["batch_servers"], given, whole=True)
        servers = "{given}+0"

    sheet.heading("Its time and cost", *names)
    speeds = (each.server.flat_out_rps for each in columns)
    sheet.numbers("flat_out", "Speed with no latency limit (req/s)", CAPACITY_RANGE, *speeds)
    batches = [cost.batch(*each) for each in columns]
    by_the_hour = f"{{batch_servers}}*{_whole_number('{hours}')}*{{hourly}}"
    by_the_month = f"{{batch_servers}}*{_whole_number(f'{{hours}}/{HOURS_A_MONTH}')}*{{monthly}}"
    owned = f"{{server_hours}}*{{owned}}/{HOURS_A_MONTH}"
    for name, label, formula, kind, field in (
        (
            "server_hours",
            "Hours on one server",
            "{batch}/{flat_out}/3600",
            "rate",
            "hours_on_one_server",
        ),
        ("batch_servers", "Servers for the batch", servers, "count", "servers"),
        ("hours", "Hours on those servers", "{server_hours}/{batch_servers}", "rate", "hours"),
        (
            "batch_cost",
            "Cost of the batch",
            by_way(by_the_month, by_the_hour, owned),
            "money",
            "cost",
        ),
    ):
        sheet.formula(
            name, label, formula, kind, *(getattr(x, field) if x else None for x in batches)
        )
    if any(batch and batch.cost_by_the_hour for batch in batches):
        hourly = (
            cost.batch_cost(*each, "hourly", batch.servers, batch.hours) if batch else None
            for each, batch in zip(columns, batches, strict=True)
        )
        sheet.formula("batch_hourly", "The same, rented by the hour", by_the_hour, "money", *hourly)
    in_time = (None if x is None else "yes" if x.meets_deadline else "no" for x in batches)
    formula = f'IF(ROUND({{hours}}/{{deadline}},{DIGITS})<=1,"yes","no")'
    sheet.formula("in_time", "Meets the deadline", formula, "count", *in_time)
