"""Words what a verdict rests on, wherever that is not the user's own measurements."""

from collections.abc import Mapping, Sequence

from bench import wording
from bench.compare.assessment import Assessment, with_load_tests
from bench.core.assumptions import Letter
from bench.core.evidence import is_bare_claim
from bench.core.time_limits import default_budget_s


def basis(
    assessments: Sequence[Assessment],
    second_opinions: Mapping[Letter, Assessment],
    winner: Assessment | None,
) -> str:
    """Says which figures are estimates or other people's. It is empty if none is.

    A verdict with no winner has a next step of its own, so no benchmark is suggested here.
    """
    tested = with_load_tests(assessments)
    estimated = [each.name for each, run in tested if run.source == "predicted"]
    simulated = [each.name for each, _ in tested if each.simulated]
    replayed = [x.name for x, run in tested if x.simulated and run.workload.arrival == "trace"]
    claimed = [each.name for each, run in tested if is_bare_claim(run)]
    published = [
        each.name
        for each, run in tested
        if (run.built_in or run.source == "reported") and not is_bare_claim(run)
    ]

    def figures_of(names: Sequence[str]) -> str:
        is_for_all = len(names) == len(assessments)
        return "These figures" if is_for_all else f"The figures for {wording.listed(names)}"

    sentences = []
    if estimated:
        sentences.append(f"{figures_of(estimated)} are estimates.")
    if observed := [each.name for each, run in tested if run.observation]:
        sentences.append(f"{figures_of(observed)} are estimated from your servers' own metrics.")
    if closed := [name for name in simulated if name not in replayed]:
        sentences.append(
            f"{figures_of(closed)} are simulated from a test with a fixed number of clients."
        )
    if replayed:
        sentences.append(
            f"{figures_of(replayed)} are for the whole trace, simulated from a benchmark of it."
        )
    if published:
        sentences.append(f"{figures_of(published)} are from someone else's machine.")
    if claimed:
        are_articles = all(run.claims.by_vendor for _, run in tested if is_bare_claim(run))
        what = "what a vendor's article claims" if are_articles else "published claims"
        doubt = _against_the_estimate(assessments, second_opinions)
        sentences.append(f"{figures_of(claimed)} are {what}{doubt}.")
    if winner and (to_measure := len({*estimated, *closed, *claimed, *published})):
        minutes = to_measure * default_budget_s(winner.evidence.workload.think_time_s) / 60
        sentences.append(f"You can check them with a {minutes:g}-minute benchmark.")
    if winner and (cheaper := _cheaper_by_the_estimate(winner, second_opinions)):
        sentences.append(cheaper)
    return " ".join(sentences)


def _against_the_estimate(
    assessments: Sequence[Assessment], second_opinions: Mapping[Letter, Assessment]
) -> str:
    """Ends the sentence on claims, if one is above all that Sizeup's estimate allows."""
    is_overstated = any(
        each.capacity.value > (second_opinions[each.letter].capacity.high or 0)
        for each in assessments
        if each.capacity.value and each.letter in second_opinions
    )
    return ", and Sizeup's own estimate of capacity is far lower" if is_overstated else ""


def _cheaper_by_the_estimate(
    winner: Assessment, second_opinions: Mapping[Letter, Assessment]
) -> str:
    """Names a rival that Sizeup's estimate makes cheaper than the claims' winner."""
    bills = {each.name: each.bill.monthly for each in second_opinions.values()}
    own = bills.get(winner.name) or 0
    cheaper = [name for name, monthly in bills.items() if monthly and monthly < own]
    return f"By Sizeup's estimate, {wording.listed(cheaper)} would cost less." if cheaper else ""
