"""`sizeup plan`."""

import sys
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bench.cli.assume import Assume, read_assumed
from bench.cli.options import Exports, Full, Json, Share
from bench.cli.output import (
    print_json,
    print_section,
    print_table,
    progress_bar,
    save_exports,
    say,
    say_command,
    say_wrapped,
    share_link,
)
from bench.core.document import cards_table
from bench.plan.request import PlanRequest

if TYPE_CHECKING:
    from bench.service.plan_requests import RequestedPlan

OPTIONS_SHOWN = 5


def plan(
    request: PlanRequest,
    assume: Assume = None,
    share: Share = False,
    export: Exports = None,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """Say whether self-hosting would cost less than a hosted API, and on what."""
    from bench.service import plan_requests
    from bench.service.library import Library

    request = replace(request, assumptions=read_assumed(request, assume or []).options)
    with progress_bar("Searching each model's set-ups") as progress:
        answered = plan_requests.plan(Library(), request, progress)
    if answered.search.workload.file_notes:
        say_wrapped(" ".join(answered.search.workload.file_notes), file=sys.stderr)
    if export:
        save_exports(answered.snapshot, export)
    url = share_link(answered.library, answered.snapshot) if share else None
    if as_json:
        return print_json(answered.figures | ({"url": url} if url else {}))
    _print_plan(answered, full)
    if url:
        say(f"\n{url}")


def _print_plan(answered: "RequestedPlan", full: bool) -> None:
    from bench.plan import report

    summary, found = answered.summary, answered.plan
    say_wrapped(f"{summary.title}\n{summary.context}\n\n{summary.headline} {summary.reason}")
    if summary.cards:
        say()
        print_table(cards_table(summary.cards))
    say()
    for caveat in summary.caveats:
        say_wrapped(caveat, "! ")
    say_wrapped(summary.footnote)
    if full:
        for section in report.full_report(found).sections:
            print_section(section)
    elif found.options:
        print_section(report.options_section(found, OPTIONS_SHOWN))
    elif left_out := report.left_out_section(found):
        print_section(left_out)
    say()
    _print_next_steps(answered)
    if not full:
        say("For all models and costs, add --full. For a link to send, add --share.")


def _print_next_steps(answered: "RequestedPlan") -> None:
    found, has_task = answered.plan, answered.search.task is not None
    if found.ground == "no_api":
        say("To compare with a hosted API, add --api-spend AMOUNT or --api NAME.")
    assumed = found.assumptions
    if assumed.has_profile and assumed.burst_allowance > 1 and not assumed.burst_factor:
        say("If you know how bursty your traffic is, add it, as in --assume burst_factor=1.5.")
    if miss := found.on_own_cards:
        or_no_spare = ", or plan with no spare by --spares 0" if miss.full_in_month == 1 else ""
        say(f"Give the price of one more card with --purchase{or_no_spare}.")
    if has_task and found.lead is None:
        say_command("To score a model:", answered.command_to_score_any)
        say("To see a model's cost before you score it, add --model NAME.")
    if (lead := found.lead) is None or found.recommendation == "api":
        return
    commands = answered.evaluate_commands
    for command in commands if has_task else commands[:1]:
        say_command("To score its answers:" if not has_task else "To score:", command)
    if commands and not has_task:
        say("Then plan again with that --task, to keep only the models that are good enough.")
    if measure := answered.measure_command(lead):
        say_command(f"To benchmark it, on a machine with the {lead.assessed.hardware}:", measure)
