"""The analyst's note: verdict, specs, benchmark, cost, and when to choose each."""

from collections.abc import Callable

from msgspec.structs import replace

from bench import catalogue, hardware, thinking, wording
from bench.assumptions import Assumptions
from bench.decide import advice
from bench.decide.assessment import Assessment, Headroom
from bench.decide.decision import Decision
from bench.decide.flips import flips
from bench.decide.own_cards import on_own_cards
from bench.report import accuracy, budget, cost_charts
from bench.report.batch import batch_section
from bench.report.document import Card, Chart, Figure, Report, Section, Table
from bench.report.load_charts import Shown, load_charts, with_estimates
from bench.report.tuning import tuned_section
from bench.run import Run
from bench.setups import PRECISION
from bench.shape import GIB
from bench.stats.latency import step_for_load
from bench.stats.percentiles import goodput_rps
from bench.stats.saturation import why_it_saturates

CHANGES = "What would change the answer"
DOUBTS = "What does not add up"
OWN_CARDS_HELP = "The capacity of all the servers that your own cards make."
HEADROOM_HELP = "The tightest latency limit minus the latency."


def summary(decision: Decision) -> Report:
    """The part that fits on the first screen."""
    field, given, verdict = decision.sides, decision.scenario.assumptions, decision.verdict
    runs = [side.run for side in field if side.run.steps]
    servers = (side.candidate for side in field if not side.candidate.is_api)
    gpus = dict.fromkeys(server.hardware or "GPU unknown" for server in servers)
    workloads = dict.fromkeys(run.workload.label for run in runs)
    context = [wording.listed(list(gpus)), wording.listed(list(workloads)), given.sla.describe()]
    return Report(
        title=" vs ".join(side.name for side in field),
        context=" · ".join(filter(None, context)),
        headline=verdict.headline,
        reason=f"{verdict.reason} {verdict.next_step}".strip(),
        caveats=decision.caveats + _doubt_count(decision),
        cards=[_card(decision, side) for side in field],
        glossary=wording.glossary(given.sla),
    )


def _doubt_count(decision: Decision) -> list[str]:
    count = len(decision.doubts)
    return [f"The source's figures raise {wording.count(count, 'doubt')}: see “{DOUBTS}”."] * bool(
        count
    )


def full_report(decision: Decision) -> Report:
    return replace(summary(decision), charts=charts(decision), sections=sections(decision))


def shown(decision: Decision) -> list[Shown]:
    """An API that was never measured has nothing to draw."""
    return [Shown(s.candidate.side, s.name, s.run) for s in decision.sides if s.run.steps]


def under_load(decision: Decision) -> list[Chart]:
    """Latency comes first where the SLA limits it, and of that the tightest limit."""
    question, drawn = decision.scenario, shown(decision)
    sla, known = question.assumptions.sla, question.estimates
    behind = [x._replace(run=known[x.run.id]) for x in drawn if x.run.id in known]
    found = with_estimates(drawn, behind, sla) if behind else load_charts(drawn, sla)
    tightest = tuple(side.tightest.limit.name for side in decision.ranked[:1] if side.tightest)
    return sorted(found, key=lambda chart: (not chart.guides, not chart.title.startswith(tightest)))


def charts(decision: Decision) -> list[Chart]:
    given, sides = decision.scenario.assumptions, [side.candidate for side in decision.sides]
    found = [
        *under_load(decision),
        *accuracy.charts(decision),
        cost_charts.staircase(sides, given),
        cost_charts.cheaper_map(decision),
        cost_charts.months_ahead(sides, given) if given.growth_pct else None,
    ]
    return [chart for chart in found if chart]


def changes(decision: Decision) -> list[str]:
    """Dear, since the verdict is worked out again a hundred times."""
    return flips(decision.scenario, decision.a, decision.b, decision.verdict, decision.others)


def sections(decision: Decision, with_changes: bool = True) -> list[Section]:
    given = decision.scenario.assumptions
    sides = [side.candidate for side in decision.sides]
    points = changes(decision) if with_changes else []
    found = [
        *accuracy.sections(decision),
        _specs(decision),
        _benchmark(decision),
        tuned_section(decision),
        budget.cost_section(sides, given),
        batch_section(sides, given),
        *(_choose_if(side, decision.rival_of(side), given) for side in decision.sides),
        Section(title=CHANGES, points=points) if points else None,
        Section(title=DOUBTS, points=decision.doubts) if decision.doubts else None,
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
    given, tightest, rival = decision.scenario.assumptions, side.tightest, decision.rival_of(side)
    pace = budget.capacity_figure(side.candidate)
    if side.candidate.capacity.value is None and side.passes and side.tokens_per_s:
        pace = Figure("Throughput", wording.with_unit(side.tokens_per_s, "tokens/s"))
    if side.candidate.capacity.kind == "ceiling":
        pace = replace(pace, note="Optimistic ceiling.")
    if side.passes and (lead := advice.pace_lead(side, rival, given)):
        gain = lead.partition(" ")[0]
        pace = replace(
            pace, note=f"{'+' * gain.endswith('%')}{gain} throughput. {pace.note}".strip()
        )
    where = f"{tightest.limit.name}, {tightest.latency.where}" if tightest else ""
    headroom = Figure("Headroom", headroom_text(tightest), where, HEADROOM_HELP)
    if side.passes is False and tightest and tightest.ms and not tightest.is_broken:
        headroom = replace(headroom, value="none", note="One step passed, but it misses the SLA.")
    figures = [pace, headroom]
    figures += budget.priced_figures(side.candidate, side.bill, given)
    if accuracy.has_scores([one.candidate for one in decision.sides]):
        figures += accuracy.figures(side.candidate, given)
    if found := on_own_cards(side):
        enough = {True: "; enough", False: "; not enough", None: ""}[found.carries]
        if found.carries and side.bill.servers and side.bill.servers < found.replicas:
            enough = f"; {side.bill.servers} would do"
        total = wording.capacity_figure(replace(side.candidate.capacity, value=found.capacity_rps))
        how = found.layout().capitalize()
        figures.append(Figure("On your cards", total, how + enough, OWN_CARDS_HELP))
    won = decision.verdict.winner == side.candidate.side
    return Card(side.candidate.side, side.name, _rests_on(side.run), figures, won)


def _rests_on(run: Run) -> str:
    if not run.steps:
        return "does not fit" if run.does_not_fit else "list price only"
    source = wording.source(run) + " by a vendor" * run.claims.by_vendor
    if run.source == "predicted":
        source = wording.origin(run)
    set_up = (PRECISION.trait(run.setup.settings), thinking.trait(run), hardware.name_of(run.setup))
    return " · ".join(filter(None, (source, *set_up)))


def _table(decision: Decision, figures: dict[str, Callable[[Assessment], str | None]]) -> Table:
    """Rows that no candidate knows are left out."""
    rows = [
        [label, *(show(s) or wording.UNKNOWN for s in decision.sides)]
        for label, show in figures.items()
    ]
    known = [row for row in rows if set(row[1:]) != {wording.UNKNOWN}]
    return Table(["", *(side.name for side in decision.sides)], known)


def _specs(decision: Decision) -> Section | None:
    def spec(show: Callable[[catalogue.Model], str | None]) -> Callable[[Assessment], str | None]:
        return lambda side: show(m) if (m := catalogue.find_model(side.run.model)) else None

    def weights(side: Assessment) -> str | None:
        model, settings = catalogue.find_model(side.run.model), side.run.setup.settings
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
    if side.run.source == "predicted":
        return "predicted to" if side.passes else "predicted not to"
    return "yes" if side.passes else "no"


def _benchmark(decision: Decision) -> Section:
    given = decision.scenario.assumptions

    def goodput(side: Assessment) -> str:
        step = step_for_load(side.run, given.sla, None)
        return wording.with_unit(
            goodput_rps(step, given.sla) if step and side.passes else None, "req/s"
        )

    def latency(name: str) -> Callable[[Assessment], str | None]:
        def show(side: Assessment) -> str | None:
            found = next((h for h in side.headroom if h.limit.name == name), None)
            if found is None or (found.latency.value is None and found.at_least_ms is None):
                return None
            ms = found.latency.value or found.latency.high
            under = "under " * (found.latency.value is None)
            figure = f"{under}{wording.number(ms)} ms {found.latency.where}"
            return f"{figure}; headroom {headroom_text(found)}"

        return show

    def spare(side: Assessment) -> str | None:
        if side.spare_rps is None:
            return None
        return f"{wording.number(side.spare_rps)} req/s ({side.spare_pct:.0f}%)"

    figures: dict[str, Callable[[Assessment], str | None]] = {
        "Meets the SLA": _meets,
        "Capacity": lambda side: wording.capacity_figure(side.candidate.capacity),
        "How sure": lambda side: wording.capacity_range(side.candidate.capacity),
        "Bound by": lambda side: side.candidate.capacity.binding,
        "Goodput at its best passing step": goodput,
        "Output at its best passing step": lambda side: wording.with_unit(
            side.tokens_per_s if side.passes else None, "tokens/s"
        ),
        **{limit.name: latency(limit.name) for limit in given.sla.limits},
        "Fleet capacity beyond your peak": spare,
        "Why it saturates": lambda side: why_it_saturates(side.run),
    }
    measured = [side.run for side in decision.sides if side.run.source == "measured"]
    notes = [wording.DAY_TO_DAY] if measured else []
    notes += [wording.FORCED_LENGTH] if any(run.workload.force_length for run in measured) else []
    return Section(
        title="Benchmark",
        table=_table(decision, figures),
        points=list(advice.observations(*_top_two(decision), given)),
        footnote=" ".join(notes),
    )


def _top_two(decision: Decision) -> tuple[Assessment, Assessment]:
    first, second = sorted(decision.ruling.order[:2])
    return decision.sides[first], decision.sides[second]


def _choose_if(side: Assessment, rival: Assessment, given: Assumptions) -> Section:
    points = [f"{reason}." for reason in advice.reasons_to_choose(side, rival, given)]
    return Section(title=f"Choose {side.name} if…", owner=side.candidate.side, points=points)


def _answers(decision: Decision) -> Section | None:
    def answer_to(prompt: str) -> Callable[[Assessment], str | None]:
        def show(side: Assessment) -> str | None:
            found = next((answer for answer in side.run.answers if answer.prompt == prompt), None)
            return (
                found.text.strip() + " [cut off]" * (not found.ended_naturally) if found else None
            )

        return show

    prompts = [answer.prompt for side in decision.sides for answer in side.run.answers]
    table = _table(decision, {prompt: answer_to(prompt) for prompt in prompts})
    return Section(title="Answers to the same prompts", table=table) if table.rows else None


def _sources(decision: Decision) -> Section:
    points = [
        f"{s.name}: run {s.run.id}, {wording.source(s.run)}. {s.run.credit or ''}".strip()
        if s.run.steps
        else f"{s.name}: {s.run.credit or wording.UNKNOWN}"
        for s in decision.sides
    ]
    return Section(title="Sources", points=points)
