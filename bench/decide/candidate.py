"""A candidate, reduced to what the money depends on."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from bench import hardware
from bench.assumptions import LETTERS, Assumptions, SideName
from bench.evaluation import Score
from bench.prices import Prices
from bench.question import Entrant, Question
from bench.run import Run
from bench.setups import RECORDED_SETTINGS
from bench.sla import Sla
from bench.stats.capacity import Capacity, capacity
from bench.stats.latency import step_for_load
from bench.thinking import spelt_out


class Candidate(Struct, frozen=True, kw_only=True):
    side: SideName
    name: str
    capacity: Capacity
    flat_out_rps: float | None = None
    """With no latency limit: the pace of a batch."""
    input_tokens: float | None = None
    output_tokens: float | None = None
    card_watts: float | None = None
    watts_source: str | None = None
    hardware: str | None = None
    prices: Prices = {}
    quality: float | None = None
    replicas: int | None = None
    """How many such servers the user's own cards make. None if it does not run on them."""
    score: Score | None = None
    safety: Score | None = None

    @property
    def is_api(self) -> bool:
        """Paid for by the token, so it has no servers."""
        return "input" in self.prices and "output" in self.prices

    @property
    def priced_thing(self) -> str:
        return self.name if self.is_api or self.hardware is None else self.hardware


def names(question: Question) -> dict[SideName, str]:
    return dict(zip(LETTERS, names_of(question.runs), strict=False))


def names_of(runs: Sequence[Run]) -> list[str]:
    """Model names, with whatever tells them apart when a model meets itself."""
    return [
        f"{run.model} ({', '.join(traits)})" if traits else run.model
        for run, traits in zip(runs, traits_in_names(runs), strict=True)
    ]


def traits_in_names(runs: Sequence[Run]) -> list[list[str]]:
    """Returns, for each run, the traits that tell it apart from other runs of the same model."""
    by_model: dict[str, list[int]] = defaultdict(list)
    for index, run in enumerate(runs):
        by_model[run.model].append(index)
    telling: dict[int, list[str]] = {}
    for indexes in by_model.values():
        if len(indexes) > 1:
            telling |= _telling_apart({index: _traits(runs[index], index) for index in indexes})
    return [telling.get(index, []) for index in range(len(runs))]


def _telling_apart(traits: dict[int, list[str | None]]) -> dict[int, list[str]]:
    """The first trait that all have and not all share; then more, for those still alike."""
    if len(traits) == 1:
        return {index: [] for index in traits}
    columns = zip(*traits.values(), strict=True)
    telling = next(values for values in columns if all(values) and len(set(values)) > 1)
    alike: dict[str, dict[int, list[str | None]]] = defaultdict(dict)
    for index, value in zip(traits, telling, strict=True):
        alike[value][index] = traits[index]
    return {
        index: [value, *more]
        for value, group in alike.items()
        for index, more in _telling_apart(group).items()
    }


def _traits(run: Run, index: int) -> list[str | None]:
    settings = spelt_out(run.model, run.setup)
    precision, *others = (setting.trait(settings) for setting in RECORDED_SETTINGS)
    place = LETTERS[index].upper() if index < len(LETTERS) else str(index + 1)
    return [
        precision,
        run.setup.variant,
        hardware.name_of(run.setup),
        *others,
        run.setup.engine_version,
        run.id,
        place,
    ]


def candidates(question: Question) -> list[Candidate]:
    return [
        from_entrant(entrant, side, name, question.assumptions)
        for entrant, (side, name) in zip(question.entrants, names(question).items(), strict=True)
    ]


def from_entrant(entrant: Entrant, side: SideName, name: str, given: Assumptions) -> Candidate:
    found = from_run(entrant.run, side, name, given)
    return replace(
        found,
        prices=entrant.prices,
        quality=entrant.quality,
        score=entrant.score,
        safety=entrant.safety,
    )


def from_run(run: Run, side: SideName, name: str, given: Assumptions) -> Candidate:
    step = step_for_load(run, given.sla, None)
    measured_in, measured_out = (step.input_tokens, step.output_tokens) if step else (None, None)
    if not run.steps:  # an API, whose lengths are only borrowed from its rivals
        measured_in, measured_out = given.input_tokens, given.output_tokens
    output_tokens = measured_out or run.workload.output_tokens or given.output_tokens
    watts, source = _power(run, step.telemetry.power_w if step else None, given)
    flat_out = capacity(run, Sla(max_failure_rate=given.sla.max_failure_rate)).for_budget
    if flat_out is None and step and step.output_tokens_per_s and output_tokens and not step.failed:
        flat_out = step.output_tokens_per_s / output_tokens
    return Candidate(
        side=side,
        name=name,
        capacity=capacity(run, given.sla),
        flat_out_rps=flat_out,
        input_tokens=measured_in or run.workload.input_tokens or given.input_tokens,
        output_tokens=output_tokens,
        card_watts=watts,
        watts_source=source,
        hardware=hardware.name_of(run.setup),
        replicas=_replicas(run, given),
    )


def _replicas(run: Run, given: Assumptions) -> int | None:
    needs, owned = hardware.of(run.setup), hardware.read(given.own_cards or "")
    if needs is None or needs.card_name != owned.card_name:
        return None
    return owned.count // needs.count or None


def _power(run: Run, measured: float | None, given: Assumptions) -> tuple[float | None, str | None]:
    if measured:
        return measured, "measured near capacity"
    cards = hardware.of(run.setup)
    if given.card_watts:
        return given.card_watts * (cards.count if cards else 1), "assumed"
    if cards and cards.rated_watts:
        return cards.rated_watts, "rated, not measured"
    return None, None
