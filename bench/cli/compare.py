"""`sizeup compare`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from bench.cli.assume import Assume, read_assumed
from bench.cli.options import Exports, Full, Json, Share
from bench.cli.output import (
    print_json,
    print_section,
    print_summary,
    save_exports,
    say,
    say_command,
    say_wrapped,
    share_link,
)
from bench.compare.request import CompareRequest
from bench.core.document import Section
from bench.core.errors import InputError
from bench.core.options import flag

if TYPE_CHECKING:
    from bench.service.comparisons import Comparison

DISAGREEMENTS_SHOWN, CLASSES_SHOWN = 5, 12
TO_TIME_AN_API = (
    "To time a hosted API, put its key in SIZEUP_API_KEY. You will pay for the requests:"
)


def compare(
    request: CompareRequest,
    assume: Assume = None,
    share: Share = False,
    export: Exports = None,
    max_slowdown: Annotated[
        float | None,
        typer.Option(
            help="Exit 1 if a later one is over so much slower at a like load.", metavar="PERCENT"
        ),
    ] = None,
    fail_if_worse: Annotated[
        bool,
        typer.Option(
            "--fail-if-worse",
            help="Exit 1 if a later one misses the SLA or is significantly worse than the first.",
        ),
    ] = False,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """Say which model to choose, on how many servers, and at what cost."""
    from bench.compare.regression import worst_status
    from bench.service import comparisons
    from bench.service.library import Library

    is_kept = share or bool(export)
    if request.title and as_json and not is_kept:
        raise InputError(
            "--title is not part of the JSON. Add --share or --export, or leave it out."
        )
    assumed = read_assumed(request, assume or [])
    comparison = comparisons.compare(Library(), replace(request, assumptions=assumed.options))
    if comparison.workload.file_notes:
        say_wrapped(" ".join(comparison.workload.file_notes), file=sys.stderr)
    checks = comparison.checks(fail_if_worse, max_slowdown)
    if export:
        save_exports(comparison.snapshot, export)
    url = share_link(comparison.library, comparison.snapshot) if share else None
    if as_json:
        print_json(comparison.figures | ({"url": url} if url else {}))
    else:
        _print_verdict(comparison, url, full)
    if not is_kept:  # a link or a file keeps every assumption, for its readers to use
        _warn_of_unused(comparison.unused_options(figures_only=as_json), assumed.spellings)
    for check in checks:
        say(check.message, sys.stderr)
    raise typer.Exit(worst_status(checks))


def _print_verdict(comparison: "Comparison", url: str | None, full: bool) -> None:
    from bench.compare.report.batch import batch_section
    from bench.compare.report.traffic import peak_sentence
    from bench.core import hardware
    from bench.service.deployments import command_for_the_best

    print_summary(comparison.summary)
    if full:
        for section in comparison.snapshot.report.sections:
            print_section(section)
        _print_answers(comparison)
        _print_evidence(comparison)
    elif batch := batch_section(comparison.decision.assessments, comparison.question.assumptions):
        print_section(batch)
    say()
    _print_unused_evaluations(comparison)
    for command in comparison.evaluate_commands:
        say_command("To score it on the task:", command)
    for command in comparison.remedy_commands:
        say_command("To ask again:", command)
    cards = {each.to_measure.gpu for each in comparison.candidates if each.to_measure}
    kinds = {hardware.read(name).card_name for name in cards if name}
    for command in comparison.commands:
        say_command("To benchmark, on each card:" if len(kinds) > 1 else "To benchmark:", command)
    if comparison.api_commands:
        say(TO_TIME_AN_API)
    for command in comparison.api_commands:
        say_command(" ", command)
    if deploy := command_for_the_best(comparison):
        say_command(f"To serve {deploy.subject}:", deploy.text)
    assumptions = comparison.question.assumptions
    is_estimated = all(each.is_estimate for each in comparison.decision.assessments)
    if comparison.task and is_estimated and not comparison.request.workload:
        say("To size it for the task's own requests, add --workload task.")
    if not (assumptions.peak or assumptions.batch_requests):
        traffic = "--users" if assumptions.counts_users else "--peak-rps or --requests-per-day"
        say(f"For servers and a monthly cost, add {traffic}.")
    if any(
        each.bill.servers and each.bill.monthly is None for each in comparison.decision.assessments
    ):
        is_bought = assumptions.pay == "own"
        what, option = ("purchase", "--purchase") if is_bought else ("monthly", "--price")
        say(f"To give the {what} price of a server, add {option}.")
    if peak_sentence(assumptions) and not assumptions.burst_factor:
        say("To set the allowance for bursts, add --assume burst_factor=N.")
    if not full:
        say("For the details, add --full.")
    if url:
        say(f"\n{url}")


def _print_answers(comparison: "Comparison") -> None:
    """The terminal is the user's own, so it shows the answers that a link would leave out."""
    if not comparison.request.with_answers:  # or the report has shown them
        for section in comparison.answers(DISAGREEMENTS_SHOWN, CLASSES_SHOWN):
            print_section(section)


def _print_unused_evaluations(comparison: "Comparison") -> None:
    from bench.service import scores

    for line in comparison.other_evaluations:
        say_wrapped(line)
    task = comparison.task
    if task is None or any(candidate.score for candidate in comparison.question.candidates):
        return
    if hint := scores.other_version(comparison.library, task, [task.digest]):
        say_wrapped(hint)


def _print_evidence(comparison: "Comparison") -> None:
    """Says what each candidate rests on, but only if Sizeup had a choice to make."""
    from bench.compare.report.evidence_wording import describe_evidence

    if not any(each.passed_over or each.to_measure for each in comparison.candidates):
        return
    pairs = zip(comparison.decision.assessments, comparison.candidates, strict=True)
    points = [f"{assessed.name}: {describe_evidence(candidate)}" for assessed, candidate in pairs]
    print_section(Section(title="What this rests on", points=points))


def _warn_of_unused(names: list[str], assumed_spellings: dict[str, str]) -> None:
    from bench import wording

    unused = [flag(name) for name in names if name not in assumed_spellings]
    unused += [spelling for name, spelling in assumed_spellings.items() if name in names]
    if unused:
        say(f"Warning: the result does not depend on {wording.listed(unused)}.", sys.stderr)
