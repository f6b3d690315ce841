"""Builds a comparison's full report: the summary, and the charts and sections behind it."""

import itertools
from collections.abc import Callable

from msgspec.structs import replace

from bench import wording
from bench.compare import advice, capacity_wording, cost
from bench.compare.assessment import Assessment, binding_limits, with_load_tests
from bench.compare.decision import Decision
from bench.compare.report import accuracy, budget, cost_charts, observed
from bench.compare.report.amounts import money
from bench.compare.report.batch import batch_section
from bench.compare.report.brief import brief
from bench.compare.report.itemised import items_section
from bench.compare.report.summary import headroom_text, summary
from bench.compare.sensitivity import tipping_points
from bench.compare.users import traffic_text
from bench.core import catalogue, thinking
from bench.core.assumptions import Assumptions
from bench.core.document import Chart, Report, Section, Table
from bench.core.model_shape import GIB
from bench.core.note import texts
from bench.core.setups import SETTINGS
from bench.core.sla import Limit
from bench.report.load_charts import ChartedRun, latency_curve_key, load_charts, with_estimates
from bench.stats.capacity_result import Capacity
from bench.stats.percentiles import goodput_rps
from bench.stats.saturation_causes import why_it_saturates

CHANGES_TITLE = "What would change the answer"
DOUBTS_TITLE = "What does not add up"
OTHER_NOTES_TITLE = "Other notes"


def full_report(decision: Decision) -> Report:
    """Returns the summary with its brief, and all its charts and sections."""
    return replace(
        summary(decision),
        brief=brief(decision),
        charts=charts(decision),
        sections=sections(decision),
    )


def runs_to_chart(decision: Decision) -> list[ChartedRun]:
    """Returns the runs to draw on charts. A candidate that has no run is left out."""
    return [
        ChartedRun(candidate.letter, candidate.name, run)
        for candidate, run in with_load_tests(decision.assessments)
    ]


def charts_under_load(decision: Decision) -> list[Chart]:
    """Returns the charts of latency and throughput against load.

    Those that show a limit of the SLA come first, led by the best candidate's tightest limit.
    """
    question, drawn = decision.question, runs_to_chart(decision)
    sla, estimates = question.assumptions.sla, question.estimates
    estimated = [
        curve._replace(run=estimates[curve.run.id]) for curve in drawn if curve.run.id in estimates
    ]
    unsorted = with_estimates(drawn, estimated, sla) if estimated else load_charts(drawn, sla)
    best = decision.ranked[0]
    # With sessions, a limit that is far off at the peak can still be the one that eviction breaks.
    limits = binding_limits(best.capacity, sla.limits) if best.users else []
    first = limits[0] if limits else best.tightest and best.tightest.limit
    first_key = first and latency_curve_key(first.metric, first.percentile)
    return sorted(unsorted, key=lambda chart: (not chart.guides, chart.key != first_key))


def charts(decision: Decision) -> list[Chart]:
    """Returns all the report's charts: load, accuracy and cost."""
    assumptions, candidates = decision.question.assumptions, decision.assessments
    optional_charts = [
        *charts_under_load(decision),
        *accuracy.charts(decision),
        cost_charts.staircase(candidates, assumptions),
        cost_charts.cheaper_map(decision),
        cost_charts.months_ahead(candidates, assumptions) if assumptions.growth_pct else None,
    ]
    return [chart for chart in optional_charts if chart]


def sections(decision: Decision, with_changes: bool = True) -> list[Section]:
    """Returns the report's sections in order, leaving out those that have nothing to say.

    `with_changes` adds what would change the answer, which is slow to work out.
    """
    assumptions = decision.question.assumptions
    candidates = decision.assessments
    points = tipping_points(decision) if with_changes else []
    other_notes = [note for note in decision.caveats if note not in decision.main_notes]
    no_number_is_sure = (outlook := decision.outlook) and outlook.to_add is None
    optional_sections = [
        Section(title=OTHER_NOTES_TITLE, points=texts(other_notes)) if other_notes else None,
        *accuracy.sections(decision),
        *(observed.section(candidate, assumptions) for candidate in candidates),
        _specs_section(decision),
        _benchmark_section(decision),
        _tuning_section(decision),
        None if no_number_is_sure else budget.cost_section(candidates, assumptions),
        items_section(candidates, assumptions),
        ways if (ways := budget.ways_section(candidates, assumptions)).table else None,
        batch_section(candidates, assumptions),
        *(
            _choose_if_section(candidate, decision.rival_of(candidate), assumptions)
            for candidate in candidates
            if len(candidates) > 1
        ),
        Section(title=CHANGES_TITLE, points=points) if points else None,
        Section(title=DOUBTS_TITLE, points=texts(decision.doubts)) if decision.doubts else None,
        _answers_section(decision),
        budget.assumptions_section(candidates, assumptions),
        _sources_section(decision),
    ]
    return [section for section in optional_sections if section]


def _table(decision: Decision, figures: dict[str, Callable[[Assessment], str | None]]) -> Table:
    """Makes a row for each figure, except those that no candidate knows."""
    rows = []
    for label, show in figures.items():
        cells = [show(candidate) for candidate in decision.assessments]
        if any(cells):
            rows.append([label, *(cell or wording.UNKNOWN for cell in cells)])
    return Table(["", *(candidate.name for candidate in decision.assessments)], rows)


def _specs_section(decision: Decision) -> Section | None:
    """Tabulates what the catalogue knows of each model, or returns None if it knows nothing."""

    def spec(
        describe: Callable[[catalogue.Model], str | None],
    ) -> Callable[[Assessment], str | None]:
        def cell(candidate: Assessment) -> str | None:
            model = catalogue.find_model(candidate.evidence.model)
            return describe(model) if model else None

        return cell

    def weights(candidate: Assessment) -> str | None:
        model, settings = (
            catalogue.find_model(candidate.evidence.model),
            candidate.evidence.setup.settings,
        )
        precision = settings.precision
        if model and precision:
            encoder = 0 if settings.language_model_only else 2 * model.shape.encoder_parameters
            gib = (model.text_weight_bytes(precision) + encoder) / GIB
            return f"about {wording.number(gib, 2)} GiB, {precision}"
        return precision

    table = _table(
        decision,
        {
            "Parameters": spec(
                lambda model: f"{wording.number(model.parameters / 1e9, 2)} billion"
            ),
            "Context": spec(lambda model: f"{model.shape.context:,} tokens"),
            "Attention": spec(lambda model: model.shape.attention()),
            "Weights": weights,
            "KV cache per token": spec(
                lambda model: f"{model.shape.kv_bytes_per_token / 1024:g} KiB"
            ),
            "Licence": spec(lambda model: model.licence),
            "Publisher's statement": spec(lambda model: model.note),
        },
    )
    return Section(title="Specs", table=table) if table.rows else None


def _meets_sla(candidate: Assessment) -> str | None:
    if candidate.passes is None:
        return None
    if candidate.is_estimate:
        return "yes, by the estimate" if candidate.passes else "no, by the estimate"
    return "yes" if candidate.passes else "no"


def _benchmark_section(decision: Decision) -> Section:
    """Tabulates how each candidate performs against the SLA."""
    assumptions = decision.question.assumptions

    def capacity(candidate: Assessment) -> str | None:
        return None if candidate.capacity.value is None else capacity_wording.figure(candidate)

    def limited_by(candidate: Assessment) -> str | None:
        cause = candidate.bottleneck and capacity_wording.BOTTLENECKS[candidate.bottleneck]
        return (
            ", which breaks the limit on ".join(filter(None, (cause, candidate.capacity.binding)))
            or None
        )

    def goodput(candidate: Assessment) -> str | None:
        step = candidate.best_step(assumptions.sla)
        rps = goodput_rps(step, assumptions.sla) if step and candidate.passes else None
        return None if rps is None else wording.with_unit(rps, "req/s")

    def output(candidate: Assessment) -> str | None:
        if not candidate.passes or candidate.tokens_per_s is None:
            return None
        return wording.with_unit(candidate.tokens_per_s, "tokens/s")

    def latency(limit: Limit) -> Callable[[Assessment], str | None]:
        def cell(candidate: Assessment) -> str | None:
            headroom = next((room for room in candidate.headroom if room.limit == limit), None)
            if headroom is None or (
                headroom.latency.value is None and headroom.at_least_ms is None
            ):
                return None
            ms = headroom.latency.value or headroom.latency.high
            under = "under " if headroom.latency.value is None else ""
            figure = f"{under}{wording.number(ms)} ms {headroom.latency.where}"
            return f"{figure}; headroom {headroom_text(headroom)}"

        return cell

    def thinking_share(candidate: Assessment) -> str | None:
        share = thinking.share_of(candidate.run) if candidate.run else None
        return f"{share:.0%}" if share else None

    def spare(candidate: Assessment) -> str | None:
        if candidate.spare_rps is None:
            return None
        return f"{traffic_text(candidate.spare_rps, assumptions)} ({candidate.spare_pct:.0f}%)"

    first_limits: dict[tuple[str, float], Limit] = {}  # two limits on one figure share a row
    for limit in assumptions.sla.limits:
        first_limits.setdefault((limit.metric, limit.percentile), limit)
    figures: dict[str, Callable[[Assessment], str | None]] = {
        "Meets the SLA": _meets_sla,
        "Capacity": capacity,
        "How sure": lambda candidate: wording.capacity_range(capacity_wording.shown(candidate)),
        "Limited by": limited_by,
        "Requests within the SLA, at its best load": goodput,
        "Output, at its best load": output,
        **{limit.name: latency(limit) for limit in first_limits.values()},
        "Capacity left over at your peak": spare,
        "Share of output that is thinking": thinking_share,
        "Why it saturates": lambda candidate: (
            why_it_saturates(candidate.run) if candidate.run else None
        ),
    }
    if decision.outlook:  # the servers' own metrics have already answered the rest
        figures = {label: figures[label] for label in ("Capacity", "How sure", "Limited by")}
    measured = [run for run in decision.question.runs if run.source == "measured"]
    notes = [wording.DAY_TO_DAY] if measured else []
    if any(run.workload.force_length for run in measured):
        notes.append(wording.FORCED_LENGTH)
    return Section(
        title="Benchmark",
        table=_table(decision, figures),
        points=_observations(decision),
        footnote=" ".join(notes),
    )


def _observations(decision: Decision) -> list[str]:
    """Compares the best candidate with the runner-up, in the order that they were given."""
    leaders = [decision.assessments[index] for index in sorted(decision.ruling.order[:2])]
    return [
        observation
        for own, rival in itertools.permutations(leaders, 2)
        for observation in advice.observations(own, rival, decision.question.assumptions)
    ]


def _choose_if_section(
    candidate: Assessment, rival: Assessment, assumptions: Assumptions
) -> Section | None:
    points = [f"{reason}." for reason in advice.reasons_to_choose(candidate, rival, assumptions)]
    if not points:
        return None
    return Section(title=f"Choose {candidate.name} if…", owner=candidate.letter, points=points)


def _answers_section(decision: Decision) -> Section | None:
    """Tabulates the models' answers to the same sample prompts, if their runs have any."""

    def answer_to(prompt: str) -> Callable[[Assessment], str | None]:
        def cell(candidate: Assessment) -> str | None:
            answers = candidate.run.answers if candidate.run else ()
            for answer in answers:
                if answer.prompt == prompt:
                    text = answer.text.strip()
                    return text if answer.ended_naturally else f"{text} [cut off]"
            return None

        return cell

    prompts = [answer.prompt for run in decision.question.runs for answer in run.answers]
    table = _table(decision, {prompt: answer_to(prompt) for prompt in prompts})
    return Section(title="Answers to the same prompts", table=table) if table.rows else None


def _sources_section(decision: Decision) -> Section:
    points = []
    for candidate in decision.assessments:
        credit = candidate.evidence.credit
        if candidate.run:
            source = f"run {candidate.evidence.id}, {wording.source(candidate.run)}"
            points.append(f"{candidate.name}: {source}. {credit or ''}".strip())
        else:
            points.append(f"{candidate.name}: {credit or wording.UNKNOWN}")
    return Section(title="Sources", points=points)


def _tuning_section(decision: Decision) -> Section | None:
    """Says what tuning changed for each tuned candidate, and what that was worth."""
    assumptions, points = decision.question.assumptions, []
    setting_names = {setting.name for setting in SETTINGS}
    for candidate, run in with_load_tests(decision.assessments):
        tuning = run.part_of
        if not (tuning and tuning.role == "best"):
            continue
        opening = f"{candidate.name} was tuned for up to {wording.duration(tuning.budget_s)}"
        if not tuning.gain.is_shown:
            points.append(f"{opening}, and nothing was shown to beat its settings.")
            continue
        changes = ((name, value) for name, value in tuning.changed.items() if name in setting_names)
        changed = wording.listed([wording.setting_value(*change) for change in changes])
        gain = (
            wording.tuning_gain(tuning.gain)
            if tuning.gain.value
            else "a capacity that the baseline lacked"
        )
        sentence = f"{opening}. With {changed} it has {gain}."
        if tuning.baseline_rps and run.searched_sla == assumptions.sla and candidate.bill.monthly:
            untuned = replace(
                candidate,
                capacity=Capacity(
                    kind="typed", value=tuning.baseline_rps * candidate.capacity_scale
                ),
            )
            untuned_bill = cost.bill(untuned, assumptions, assumptions.pay).monthly
            amount = money(untuned_bill, assumptions)
            sentence += f" Untuned, its budget would be {amount} a month."
        points.append(sentence)
    return Section(title="Tuning", points=points) if points else None
