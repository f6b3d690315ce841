"""The analyst's note: verdict, specs, benchmark, cost, and when to choose each."""

import itertools
from collections.abc import Callable

from msgspec.structs import replace

from bench import wording
from bench.compare import advice, cost
from bench.compare.assessment import Assessment, Headroom, with_load_tests, with_servers
from bench.compare.decision import Decision
from bench.compare.own_cards import on_own_cards
from bench.compare.report import accuracy, budget, cost_charts
from bench.compare.report.amounts import marked, money
from bench.compare.report.batch import batch_section
from bench.compare.sensitivity import tipping_points
from bench.core import catalogue, hardware, thinking
from bench.core.assumptions import Assumptions
from bench.core.document import Card, Chart, Figure, Report, Section, Table
from bench.core.evidence import DoesNotFit, Evidence, WithRun
from bench.core.hardware import UNKNOWN_GPU
from bench.core.model_shape import GIB
from bench.core.note import texts
from bench.core.setups import PRECISION, SETTINGS
from bench.core.sla import Limit
from bench.report.load_charts import Shown, latency_curve_key, load_charts, with_estimates
from bench.stats.capacity import Capacity
from bench.stats.percentiles import goodput_rps
from bench.stats.saturation_causes import why_it_saturates

CHANGES = "What would change the answer"
DOUBTS = "What does not add up"
OWN_CARDS_HELP = "The capacity of all the servers that your own cards make."
HEADROOM_HELP = "The tightest latency limit minus the latency."


def summary(decision: Decision) -> Report:
    """The part that fits on the first screen."""
    field, given, verdict = decision.assessments, decision.question.assumptions, decision.verdict
    gpus = dict.fromkeys(server.hardware or UNKNOWN_GPU for server in with_servers(field))
    workloads = dict.fromkeys(run.workload.label for _, run in with_load_tests(field))
    context = [wording.listed(list(gpus)), wording.listed(list(workloads)), given.sla.describe()]
    return Report(
        title=" vs ".join(side.name for side in field),
        context=" · ".join(filter(None, context)),
        headline=verdict.headline,
        reason=f"{verdict.reason} {verdict.next_step}".strip(),
        caveats=_caveats(decision),
        cards=[_card(decision, side) for side in field],
        glossary=wording.glossary(given.sla),
    )


def _caveats(decision: Decision) -> list[str]:
    """Words the caveats. The doubts have a section of their own, and are only counted here."""
    caveats = texts(decision.caveats)
    if decision.doubts:
        doubts = wording.count(len(decision.doubts), "doubt")
        caveats.append(f"The source's figures raise {doubts}: see “{DOUBTS}”.")
    return caveats


def full_report(decision: Decision) -> Report:
    return replace(summary(decision), charts=charts(decision), sections=sections(decision))


def shown(decision: Decision) -> list[Shown]:
    """An API that was never measured has nothing to draw."""
    return [Shown(x.side, x.name, run) for x, run in with_load_tests(decision.assessments)]


def under_load(decision: Decision) -> list[Chart]:
    """Latency comes first where the SLA limits it, and of that the tightest limit."""
    question, drawn = decision.question, shown(decision)
    sla, known = question.assumptions.sla, question.estimates
    behind = [x._replace(run=known[x.run.id]) for x in drawn if x.run.id in known]
    found = with_estimates(drawn, behind, sla) if behind else load_charts(drawn, sla)
    tightest = decision.ranked[0].tightest
    first = tightest and latency_curve_key(tightest.limit.metric, tightest.limit.percentile)
    return sorted(found, key=lambda chart: (not chart.guides, chart.key != first))


def charts(decision: Decision) -> list[Chart]:
    given, sides = decision.question.assumptions, decision.assessments
    found = [
        *under_load(decision),
        *accuracy.charts(decision),
        cost_charts.staircase(sides, given),
        cost_charts.cheaper_map(decision),
        cost_charts.months_ahead(sides, given) if given.growth_pct else None,
    ]
    return [chart for chart in found if chart]


def sections(decision: Decision, with_changes: bool = True) -> list[Section]:
    given = decision.question.assumptions
    sides = decision.assessments
    points = tipping_points(decision) if with_changes else []
    found = [
        *accuracy.sections(decision),
        _specs(decision),
        _benchmark(decision),
        _tuning(decision),
        budget.cost_section(sides, given),
        batch_section(sides, given),
        *(_choose_if(side, decision.rival_of(side), given) for side in decision.assessments),
        Section(title=CHANGES, points=points) if points else None,
        Section(title=DOUBTS, points=texts(decision.doubts)) if decision.doubts else None,
        _answers(decision),
        budget.assumptions_section(sides, given),
        _sources(decision),
    ]
    return [section for section in found if section]


def headroom_text(headroom: Headroom | None) -> str:
    if headroom is None:
        return "no limit"
    if headroom.ms is None and headroom.at_least_ms is not None:
        return f"at least {wording.with_unit(headroom.at_least_ms, 'ms')}"
    return wording.with_unit(headroom.ms, "ms").replace("-", "−")


def _card(decision: Decision, side: Assessment) -> Card:
    given, tightest, rival = decision.question.assumptions, side.tightest, decision.rival_of(side)
    pace = budget.capacity_figure(side)
    if side.capacity.value is None and side.passes and side.tokens_per_s:
        pace = Figure("Throughput", wording.with_unit(side.tokens_per_s, "tokens/s"))
    if side.capacity.kind == "ceiling":
        pace = replace(pace, note="Optimistic ceiling.")
    if side.passes and (lead := advice.pace_lead(side, rival, given)):
        pace = replace(pace, note=f"{wording.gain(lead.ratio)} throughput. {pace.note}".strip())
    where = f"{tightest.limit.name}, {tightest.latency.where}" if tightest else ""
    headroom = Figure("Headroom", headroom_text(tightest), where, HEADROOM_HELP)
    if side.passes is False and tightest and tightest.ms and not tightest.is_broken:
        headroom = replace(headroom, value="none", note="One step passed, but it misses the SLA.")
    figures = [pace, headroom]
    figures += budget.priced_figures(side, side.bill, given)
    if accuracy.has_scores(decision.assessments):
        figures += accuracy.figures(side, given)
    if found := on_own_cards(side):
        enough = {True: "; enough", False: "; not enough", None: ""}[found.carries]
        if found.carries and side.bill.servers and side.bill.servers < found.replicas:
            enough = f"; {side.bill.servers} would do"
        total = wording.capacity_figure(replace(side.capacity, value=found.capacity_rps))
        how = found.layout().capitalize()
        figures.append(Figure("On your cards", total, how + enough, OWN_CARDS_HELP))
    won = decision.verdict.winner == side.side
    return Card(side.side, side.name, _rests_on(side.evidence), figures, won)


def _rests_on(evidence: Evidence) -> str:
    """Says on a card, in a few words, where its figures come from."""
    if not isinstance(evidence, WithRun):
        return "does not fit" if isinstance(evidence, DoesNotFit) else "list price only"
    run = evidence.run
    source = wording.origin(run) if run.source == "predicted" else wording.source(run)
    if run.claims.by_vendor:
        source += " by a vendor"
    set_up = (PRECISION.trait(run.setup.settings), thinking.trait(run), hardware.name_of(run.setup))
    return " · ".join(filter(None, (source, *set_up)))


def _table(decision: Decision, figures: dict[str, Callable[[Assessment], str | None]]) -> Table:
    """Makes a row for each figure, except those that no candidate knows."""
    rows = []
    for label, show in figures.items():
        cells = [show(side) for side in decision.assessments]
        if any(cells):
            rows.append([label, *(cell or wording.UNKNOWN for cell in cells)])
    return Table(["", *(side.name for side in decision.assessments)], rows)


def _specs(decision: Decision) -> Section | None:
    def spec(show: Callable[[catalogue.Model], str | None]) -> Callable[[Assessment], str | None]:
        return lambda side: show(m) if (m := catalogue.find_model(side.evidence.model)) else None

    def weights(side: Assessment) -> str | None:
        model, settings = catalogue.find_model(side.evidence.model), side.evidence.setup.settings
        precision = settings.precision
        if model and precision:
            encoder = 0 if settings.language_model_only else 2 * model.shape.encoder_parameters
            gib = (model.text_weight_bytes(precision) + encoder) / GIB
            return f"about {wording.number(gib, 2)} GiB, {precision}"
        return precision

    table = _table(
        decision,
        {
            "Parameters": spec(lambda m: f"{wording.number(m.parameters / 1e9, 2)} billion"),
            "Context": spec(lambda m: f"{m.shape.context:,} tokens"),
            "Attention": spec(lambda m: m.shape.attention()),
            "Weights": weights,
            "KV cache per token": spec(lambda m: f"{m.shape.kv_bytes_per_token / 1024:g} KiB"),
            "Licence": spec(lambda m: m.licence),
            "Publisher's statement": spec(lambda m: m.note),
        },
    )
    return Section(title="Specs", table=table) if table.rows else None


def _meets(side: Assessment) -> str | None:
    if side.passes is None:
        return None
    if side.evidence.source == "predicted":
        return "predicted to" if side.passes else "predicted not to"
    return "yes" if side.passes else "no"


def _benchmark(decision: Decision) -> Section:
    given = decision.question.assumptions

    def capacity(side: Assessment) -> str | None:
        found = side.capacity
        return None if found.value is None else wording.capacity_figure(found)

    def goodput(side: Assessment) -> str | None:
        step = side.best_step(given.sla)
        rps = goodput_rps(step, given.sla) if step and side.passes else None
        return None if rps is None else wording.with_unit(rps, "req/s")

    def output(side: Assessment) -> str | None:
        if not side.passes or side.tokens_per_s is None:
            return None
        return wording.with_unit(side.tokens_per_s, "tokens/s")

    def latency(limit: Limit) -> Callable[[Assessment], str | None]:
        def show(side: Assessment) -> str | None:
            found = next((h for h in side.headroom if h.limit == limit), None)
            if found is None or (found.latency.value is None and found.at_least_ms is None):
                return None
            ms = found.latency.value or found.latency.high
            under = "under " if found.latency.value is None else ""
            figure = f"{under}{wording.number(ms)} ms {found.latency.where}"
            return f"{figure}; headroom {headroom_text(found)}"

        return show

    def spare(side: Assessment) -> str | None:
        if side.spare_rps is None:
            return None
        return f"{wording.number(side.spare_rps)} req/s ({side.spare_pct:.0f}%)"

    first_limits: dict[tuple[str, float], Limit] = {}  # two limits on one figure share a row
    for limit in given.sla.limits:
        first_limits.setdefault((limit.metric, limit.percentile), limit)
    figures: dict[str, Callable[[Assessment], str | None]] = {
        "Meets the SLA": _meets,
        "Capacity": capacity,
        "How sure": lambda side: wording.capacity_range(side.capacity),
        "Bound by": lambda side: side.capacity.binding,
        "Goodput at its best passing step": goodput,
        "Output at its best passing step": output,
        **{limit.name: latency(limit) for limit in first_limits.values()},
        "Fleet capacity beyond your peak": spare,
        "Why it saturates": lambda side: why_it_saturates(side.run) if side.run else None,
    }
    measured = [run for run in decision.question.runs if run.source == "measured"]
    notes = [wording.DAY_TO_DAY] if measured else []
    notes += [wording.FORCED_LENGTH] if any(run.workload.force_length for run in measured) else []
    return Section(
        title="Benchmark",
        table=_table(decision, figures),
        points=_observations(decision),
        footnote=" ".join(notes),
    )


def _observations(decision: Decision) -> list[str]:
    """Holds the best candidate and the runner-up against each other, in the order given."""
    leaders = [decision.assessments[index] for index in sorted(decision.ruling.order[:2])]
    return [
        observation
        for own, rival in itertools.permutations(leaders, 2)
        for observation in advice.observations(own, rival, decision.question.assumptions)
    ]


def _choose_if(side: Assessment, rival: Assessment, given: Assumptions) -> Section:
    points = [f"{reason}." for reason in advice.reasons_to_choose(side, rival, given)]
    return Section(title=f"Choose {side.name} if…", owner=side.side, points=points)


def _answers(decision: Decision) -> Section | None:
    def answer_to(prompt: str) -> Callable[[Assessment], str | None]:
        def show(side: Assessment) -> str | None:
            answers = side.run.answers if side.run else ()
            found = next((answer for answer in answers if answer.prompt == prompt), None)
            return (
                found.text.strip() + " [cut off]" * (not found.ended_naturally) if found else None
            )

        return show

    prompts = [answer.prompt for run in decision.question.runs for answer in run.answers]
    table = _table(decision, {prompt: answer_to(prompt) for prompt in prompts})
    return Section(title="Answers to the same prompts", table=table) if table.rows else None


def _sources(decision: Decision) -> Section:
    points = [
        f"{s.name}: run {s.evidence.id}, {wording.source(s.run)}. {s.evidence.credit or ''}".strip()
        if s.run
        else f"{s.name}: {s.evidence.credit or wording.UNKNOWN}"
        for s in decision.assessments
    ]
    return Section(title="Sources", points=points)


def _tuning(decision: Decision) -> Section | None:
    """Says what tuning changed for each tuned candidate, and what that was worth."""
    given, points = decision.question.assumptions, []
    known = {setting.name for setting in SETTINGS}
    for side, run in with_load_tests(decision.assessments):
        if not (run.is_tuned and (part := run.part_of)):
            continue
        took = f"{side.name} was tuned for up to {wording.duration(part.budget_s)}"
        if not part.gain.is_shown:
            points.append(f"{took}, and nothing was shown to beat its settings.")
            continue
        changes = ((name, value) for name, value in part.changed.items() if name in known)
        changed = wording.listed([wording.setting_value(*change) for change in changes])
        worth = (
            wording.tuning_gain(part.gain)
            if part.gain.value
            else "a capacity that the baseline lacked"
        )
        said = f"{took}. With {changed} it has {worth}."
        if part.baseline_rps and run.searched_sla == given.sla and side.bill.monthly:
            untuned = replace(side, capacity=Capacity(kind="typed", value=part.baseline_rps))
            before = cost.bill(untuned, given, given.pay).monthly
            price = cost.price_in_use(side, given)
            said += f" Untuned, its budget would be {marked(money(before, given), price)} a month."
        points.append(said)
    return Section(title="Tuning", points=points) if points else None
