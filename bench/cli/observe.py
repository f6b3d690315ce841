"""`sizeup observe`."""

import sys
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bench.cli.assume import Assume, read_assumed
from bench.cli.options import Exports, Full, Json, Share
from bench.cli.output import (
    print_json,
    print_section,
    print_summary,
    progress_bar,
    save_exports,
    say,
    say_command,
    say_wrapped,
    share_link,
)
from bench.observe.request import ObserveRequest

if TYPE_CHECKING:
    from bench.service.comparisons import Comparison
    from bench.service.observations import Observed


def observe(
    request: ObserveRequest,
    assume: Assume = None,
    share: Share = False,
    export: Exports = None,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """Say how much room running vLLM servers have, and until when. It only reads their metrics."""
    from bench.observe.report import too_idle
    from bench.service import observations
    from bench.service.library import Library

    if export:  # checked now, and not after minutes of watching
        from bench.export.downloads import check_formats  # slow to import

        check_formats(export)
    request = replace(request, assumptions=read_assumed(request, assume or []).options)
    doing = "Watching the servers. Ctrl-C ends it early" if request.urls else "Reading the history"
    with progress_bar(doing) as progress:
        observed = observations.observe(Library(), request, progress)
    comparison, url = observed.comparison, None
    if comparison:
        if export:
            save_exports(comparison.snapshot, export)
        url = share_link(observed.library, comparison.snapshot) if share else None
    elif share or export:
        say("With no capacity, there is nothing to share or export.", sys.stderr)
    if as_json:
        print_json(observed.figures | ({"url": url} if url else {}))
    elif comparison is None:
        say_wrapped(" ".join([too_idle(observed.history), *observed.history.notes]))
    else:
        _print_answer(observed, comparison, full)
        if url:
            say(f"\n{url}")


def _print_answer(observed: "Observed", comparison: "Comparison", full: bool) -> None:
    from bench.observe.report import cheaper_set_ups

    (own,), assumptions = comparison.decision.assessments, comparison.question.assumptions
    print_summary(comparison.summary)
    for section in comparison.snapshot.report.sections if full else ():
        print_section(section)
    say()
    if observed.cheaper is not None:
        say_wrapped(cheaper_set_ups(own, assumptions, observed.cheaper))
    if command := observed.compare_command:
        say_command("To compare them:", command)
    if own.price is None:
        say(f"For costs and cheaper cards, add {'--price' if own.hardware else '--gpu'}.")
    elif observed.cheaper is None and own.bill.yearly:
        say("To search for a cheaper card, say which catalogue model this is with --checkpoint.")
    if observed.request.assumptions.sla is None:
        say("The SLA above is assumed. Give your own with --sla.")
    command = observed.ask_again_command
    if full:
        say_command("To ask again:", command)
    else:
        say_command("For the details:", f"{command} --full")
