"""The run that speaks for each model, once the hardware and the workload are settled."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import replace

from bench import catalogue, hardware, thinking, wording
from bench.decide import evidence
from bench.errors import InputError, TooBigError
from bench.memory.needs import chosen_settings
from bench.run import Run
from bench.service import predicting
from bench.service.library import Library
from bench.setups import (
    ENGINE_ARGS,
    RARER_SETTINGS,
    RECORDED_SETTINGS,
    SETTINGS,
    THINKING,
    EngineSettings,
    Setup,
)
from bench.sla import Sla
from bench.stats.capacity import capacity
from bench.store.runs import extents
from bench.workload import Workload


class Wanted(NamedTuple):
    """A run's id, a label, a model or api:NAME. The rest narrows down a model."""

    name: str
    gpu: str | None = None
    settings: EngineSettings = EngineSettings()
    endpoint: str | None = None
    typed_http: bool = False
    """The user wrote the endpoint with http://, as in `EndpointAccess`."""


class Evidence(NamedTuple):
    run: Run
    passed_over: tuple[str, ...] = ()
    """The ids of other runs that could have spoken for the candidate."""
    to_measure: Run | None = None
    """The benchmark that would do better, where there is one."""

    def rests_on(self) -> str:
        run = self.run
        if not run.steps:
            return run.credit or ""
        settings = run.setup.settings
        what = (
            settings.precision,
            thinking.trait(run),
            *(x.trait(settings) for x in (*RARER_SETTINGS, ENGINE_ARGS) if x.value(settings)),
            hardware.name_of(run.setup),
            run.workload.label,
        )
        stored = "" if run.source == "predicted" else f", run {run.id}"
        others = (
            f" Passed over: {wording.listed(self.passed_over[:3])}." if self.passed_over else ""
        )
        return (
            f"{wording.source(run).capitalize()}{stored} ({', '.join(filter(None, what))}).{others}"
        )


class Lack(NamedTuple):
    """Nothing speaks for a model."""

    run: Run
    """The benchmark that would. It has no steps."""
    why: str
    too_big: bool = False

    def sentence(self) -> str:
        setup = self.run.setup
        where = f"at {setup.endpoint}" if setup.endpoint else f"on {setup.gpu or 'an unknown GPU'}"
        model = catalogue.display_name(self.run.model)
        return f"Nothing speaks for {model} with {self.run.workload.label} {where}. {self.why}"


def speak_for(
    library: Library,
    models: Mapping[int, Wanted],
    named: Sequence[Run],
    workload: Workload,
    sla: Sla,
) -> dict[int, Evidence | Lack]:
    """Each `gpu` is a hardware's exact name. `named` are the rivals whose runs were given."""
    own = {n: runs_of(library, one) for n, one in models.items()}
    there = runs_on(own, models, named, workload)
    matching = {n: _matching(there[n], models[n]) for n in models}
    sources = Counter(credit for runs in matching.values() for credit in {x.credit for x in runs})
    sources.update(run.credit for run in named)
    found = {
        n: _tuned(library, one, there[n], matching[n], sla)
        or _for_model(library, one, workload, matching[n], sla, sources)
        for n, one in models.items()
    }
    served = {one.run.model for one in found.values() if isinstance(one, Evidence)}
    served |= {run.model for run in named}
    return {n: _as_a_loser(one, served) for n, one in found.items()}


def _tuned(
    library: Library, wanted: Wanted, there: Sequence[Run], plain: Sequence[Run], sla: Sla
) -> Evidence | None:
    """Settings that were tuned for this very SLA outrank the defaults. For another they may not."""
    modes = {(run.setup.settings.precision, run.setup.settings.thinking) for run in plain}
    tuned = [
        run
        for run in there
        if run.is_tuned and run.searched_sla == sla
        if (run.setup.settings.precision, run.setup.settings.thinking) in modes
    ]
    if not (own := [run for run in tuned if _matching([run], wanted)]):
        return None
    others = dict.fromkeys(run.id for run in (*own[1:], *plain) if run is not own[0])
    return Evidence(library.load(own[0].id), tuple(others))


def _as_a_loser(found: Evidence | Lack, served: set[str]) -> Evidence | Lack:
    """Between set-ups of one model, that one does not fit is an answer, and no lack of one."""
    model, setup = catalogue.display_name(found.run.model), found.run.setup
    if not (isinstance(found, Lack) and found.too_big and model in served):
        return found
    precision = setup.settings.precision or catalogue.usual_precision(model)
    setup = replace(setup, settings=replace(setup.settings, precision=precision))
    run_id = f"too-big-{crc32(repr((model, setup)).encode()):08x}"
    stand_in = replace(found.run, id=run_id, model=model, source="predicted", setup=setup)
    return Evidence(replace(stand_in, credit=found.why))


def best(library: Library, runs: Sequence[Run], sla: Sla, sources: Counter[str | None]) -> Evidence:
    def can_answer(run: Run) -> bool:
        return capacity(library.load(run.id), sla).kind != "unknown"

    with library.open() as db:
        sizes = extents(db, [run.id for run in runs])
    best = evidence.best_of(runs, sizes, can_answer, sources)
    return Evidence(library.load(best.id), tuple(run.id for run in runs if run is not best))


def runs_of(library: Library, wanted: Wanted) -> list[Run]:
    """A stored prediction is left out, since a fresh one knows more."""
    names = {wanted.name.strip().casefold(), catalogue.display_name(wanted.name).casefold()}
    return [
        run
        for run in library.runs().values()
        if run.source != "predicted"
        and run.state != "running"
        and names & {x.casefold() for x in (run.model, run.setup.checkpoint) if x}
    ]


def runs_on(
    own: Mapping[int, Sequence[Run]],
    models: Mapping[int, Wanted],
    named: Sequence[Run],
    workload: Workload,
) -> dict[int, list[Run]]:
    """The models are sorted together, since answers to the same prompts differ in length."""
    there = {n: [run for run in runs if is_where(run, models[n])] for n, runs in own.items()}
    fitting = {run.id for run in evidence.on_workload(chain(named, *there.values()), workload)}
    return {n: [run for run in runs if run.id in fitting] for n, runs in there.items()}


def is_where(run: Run, wanted: Wanted) -> bool:
    if wanted.endpoint:
        return run.setup.endpoint == wanted.endpoint
    return hardware.name_of(run.setup) == wanted.gpu


def _settings(wanted: Wanted) -> EngineSettings:
    """A checkpoint that is named outright brings its precision."""
    named = catalogue.usual_precision(wanted.name) if "/" in wanted.name else None
    return replace(wanted.settings, precision=wanted.settings.precision or named)


def _matching(runs: Sequence[Run], wanted: Wanted) -> list[Run]:
    """A setting that is asked for must be the run's. The others are best at their defaults."""
    asked = _settings(wanted)
    chosen = [x for x in SETTINGS if x.value(asked) != x.default]
    had = {run.id: thinking.spelt_out(run.model, run.setup) for run in runs}
    found = [run for run in runs if all(x.value(had[run.id]) == x.value(asked) for x in chosen)]
    default = thinking.spelt_out(wanted.name, Setup(settings=asked, endpoint=wanted.endpoint))
    found = [run for run in found if had[run.id].thinking == default.thinking] or found
    left = [x for x in RECORDED_SETTINGS if x not in chosen and x.unset and not x.default]
    left = [x for x in left if x is not THINKING]
    own = {run.id: chosen_settings(run.model, run.setup) for run in found}
    plain = [run for run in found if all(not x.value(own[run.id]) for x in left)]
    found = plain or found
    trust = min((evidence.TRUST[run.source] for run in found), default=0)
    usual = catalogue.usual_precision(wanted.name)
    direct = [run for run in found if evidence.TRUST[run.source] == trust]
    if any(run.setup.settings.precision == usual for run in direct):
        return [run for run in found if run.setup.settings.precision in (usual, None)]
    return found


def _for_model(
    library: Library,
    wanted: Wanted,
    workload: Workload,
    runs: Sequence[Run],
    sla: Sla,
    sources: Counter[str | None],
) -> Evidence | Lack:
    model, settings = catalogue.find_model(wanted.name), _settings(wanted)
    cards = hardware.read(wanted.gpu or "")
    if cards.count > 1:
        settings = replace(settings, tensor_parallel_size=cards.count)
    wish = Run(
        id="",
        model=model.key if model else wanted.name,
        source="measured",
        workload=workload,
        setup=Setup(settings=settings, gpu=wanted.gpu, endpoint=wanted.endpoint),
        searched_sla=sla if sla.limits else None,
    )
    if runs:
        found = best(library, runs, sla, sources)
        run = found.run
        is_own = run.source == "measured" and not run.built_in and run.state == "finished"
        settled = run.setup.endpoint or (is_own and run.searched_sla)
        return found if settled else found._replace(to_measure=wish)
    if wanted.endpoint:
        return Lack(wish, "An endpoint has to be measured.")
    try:
        estimate = predicting.estimate_for(library, wanted.name, cards.name, settings, workload)
    except InputError as error:
        return Lack(wish, str(error), isinstance(error, TooBigError))
    return Evidence(estimate, (), wish)
