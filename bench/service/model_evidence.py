"""Picks the best evidence for each model, once the hardware and the workload are settled."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from zlib import crc32

from msgspec.structs import replace

from bench.compare.best_run import TRUST, best_of, on_workload
from bench.core import catalogue, hardware, thinking
from bench.core.candidate import Candidate, CandidateSpec
from bench.core.errors import InputError, ThinkingLengthError, TooBigError, TooLongError
from bench.core.evidence import DoesNotFit, Missing, evidence_from, is_bare_claim
from bench.core.run import Run
from bench.core.setups import RECORDED_SETTINGS, SETTINGS, THINKING, EngineSettings, Setup
from bench.core.sla import Sla
from bench.core.workload import Workload
from bench.memory.needs import chosen_settings
from bench.service import estimates
from bench.service.library import Library
from bench.stats.capacity import capacity
from bench.store.runs import extents


def model_candidates(
    library: Library,
    models: Mapping[int, CandidateSpec],
    pinned: Sequence[Run],
    workload: Workload,
    sla: Sla,
) -> dict[int, Candidate]:
    """Returns a candidate for each model: from a stored run, or else from an estimate.

    Each spec's `gpu` is the exact name of its hardware. `pinned` are the other candidates' runs.
    """
    stored = library.runs()
    all_runs = {n: runs_of_model(stored, spec.model) for n, spec in models.items()}
    usable = runs_on_workload(all_runs, models, pinned, workload)
    candidates_by_source = Counter(run.credit for run in pinned)
    for runs in usable.values():
        candidates_by_source.update({run.credit for run in runs})

    # Claims are compared only with claims, so they count if the user has named one.
    wants_claims = bool(pinned) and all(map(is_bare_claim, pinned))

    def candidate_for(n: int, spec: CandidateSpec) -> Candidate:
        sound = [run for run in usable[n] if wants_claims or not is_bare_claim(run)]
        matching = _with_closest_settings(sound, spec)
        tuned = _tuned_candidate(library, spec, sound, matching, sla)
        if tuned and tuned.run:
            return tuned
        if not matching:
            estimated = _estimated_candidate(library, spec, workload, f"wanted-{n}")
            if _cannot_be_estimated(estimated):
                matching = _with_closest_settings(usable[n], spec)
            if not matching:
                return estimated
        best = best_candidate(library, matching, sla, candidates_by_source)
        return _with_benchmark_if_needed(best, spec)

    return {n: candidate_for(n, spec) for n, spec in models.items()}


def _cannot_be_estimated(candidate: Candidate) -> bool:
    return isinstance(candidate.evidence, Missing) and not candidate.evidence.is_too_big


def best_candidate(
    library: Library,
    runs: Sequence[Run],
    sla: Sla,
    candidates_by_source: Counter[str | None] | None = None,
) -> Candidate:
    """Loads the best of several runs of one set-up, and notes the others as passed over."""

    def can_answer(run: Run) -> bool:
        return capacity(library.load(run.id), sla).kind != "unknown"

    with library.open() as db:
        sizes = extents(db, [run.id for run in runs])
    best = best_of(runs, sizes, can_answer, candidates_by_source)
    others = tuple(run.id for run in runs if run is not best)
    return Candidate(evidence_from(library.load(best.id)), passed_over=others)


def runs_of_model(stored: Mapping[str, Run], name: str) -> list[Run]:
    """Returns a model's ended runs. Stored predictions are left out, as a fresh one knows more."""
    names = {name.strip().casefold(), catalogue.display_name(name).casefold()}
    return [
        run
        for run in stored.values()
        if run.source != "predicted"
        and run.state != "running"
        and names & {known.casefold() for known in (run.model, run.setup.checkpoint) if known}
    ]


def runs_on_workload(
    runs: Mapping[int, Sequence[Run]],
    models: Mapping[int, CandidateSpec],
    pinned: Sequence[Run],
    workload: Workload,
) -> dict[int, list[Run]]:
    """Keeps each model's runs that are on its hardware or endpoint, and on the workload.

    All models' runs are matched to the workload together, because their answers to the same
    prompts differ in length.
    """
    in_place = {
        n: [
            run
            for run in runs[n]
            if _is_in_place(run, models[n]) and not thinking.is_uncounted(run)
        ]
        for n in runs
    }
    ids = {run.id for run in on_workload(chain(pinned, *in_place.values()), workload)}
    return {n: [run for run in own if run.id in ids] for n, own in in_place.items()}


def _is_in_place(run: Run, spec: CandidateSpec) -> bool:
    if spec.endpoint:
        return run.setup.endpoint == spec.endpoint
    return hardware.name_of(run.setup) == spec.gpu


def _settings_of(spec: CandidateSpec) -> EngineSettings:
    """Returns the spec's settings. A checkpoint that is named in full brings its precision."""
    of_checkpoint = catalogue.usual_precision(spec.model) if "/" in spec.model else None
    return replace(spec.settings, precision=spec.settings.precision or of_checkpoint)


def _with_closest_settings(runs: Sequence[Run], spec: CandidateSpec) -> list[Run]:
    """Keeps the runs that have every setting that was asked for, and prefers defaults otherwise."""
    asked = _settings_of(spec)
    required = [setting for setting in SETTINGS if setting.value(asked) != setting.default]
    settings = {run.id: thinking.settings_of(run) for run in runs}
    runs = [
        run for run in runs if all(x.value(settings[run.id]) == x.value(asked) for x in required)
    ]

    usual = thinking.with_default_mode(spec.model, Setup(settings=asked, endpoint=spec.endpoint))
    runs = [run for run in runs if settings[run.id].thinking == usual.thinking] or runs

    optional = [
        setting
        for setting in RECORDED_SETTINGS
        if setting not in (*required, THINKING) and setting.unset and not setting.default
    ]

    def is_at_defaults(run: Run) -> bool:
        chosen = chosen_settings(run.model, run.setup)
        return not any(setting.value(chosen) for setting in optional)

    runs = [run for run in runs if is_at_defaults(run)] or runs
    return _at_usual_precision(runs, spec.model)


def _at_usual_precision(runs: list[Run], model: str) -> list[Run]:
    """Drops other precisions, unless only they have the most direct kind of evidence."""
    precision = catalogue.usual_precision(model)
    most_direct = min((TRUST[run.source] for run in runs), default=0)
    direct = (run for run in runs if TRUST[run.source] == most_direct)
    if any(run.setup.settings.precision == precision for run in direct):
        return [run for run in runs if run.setup.settings.precision in (precision, None)]
    return runs


def _tuned_candidate(
    library: Library, spec: CandidateSpec, usable: Sequence[Run], matching: Sequence[Run], sla: Sla
) -> Candidate | None:
    """Picks a run whose settings were tuned for this very SLA, as it outranks the defaults."""
    modes = {(run.setup.settings.precision, thinking.settings_of(run).thinking) for run in matching}
    tuned = [
        run
        for run in usable
        if run.is_tuned
        and run.searched_sla == sla
        and (run.setup.settings.precision, thinking.settings_of(run).thinking) in modes
        and _with_closest_settings([run], spec)
    ]
    if not tuned:
        return None
    # The user may have measured the tuned settings for longer than the tuning's check did.
    settings = chosen_settings(tuned[0].model, tuned[0].setup)
    alike = [run for run in usable if chosen_settings(run.model, run.setup) == settings]
    best = best_candidate(library, alike, sla)
    others = dict.fromkeys(x.id for x in (*alike, *tuned, *matching) if x.id != best.evidence.id)
    return replace(best, passed_over=tuple(others))


def _to_measure(spec: CandidateSpec) -> CandidateSpec:
    """Returns the spec as `sizeup measure` would take it."""
    model, settings = catalogue.find_model(spec.model), _settings_of(spec)
    if (cards := hardware.read(spec.gpu or "").count) > 1:
        settings = replace(settings, tensor_parallel_size=cards)
    return replace(spec, model=model.key if model else spec.model, settings=settings)


def _with_benchmark_if_needed(candidate: Candidate, spec: CandidateSpec) -> Candidate:
    """Suggests a benchmark, unless the run is an endpoint's or the user's own finished search."""
    run = candidate.run
    assert run is not None
    is_own = run.source == "measured" and not run.built_in and run.state == "finished"
    if run.setup.endpoint or (is_own and run.searched_sla):
        return candidate
    return replace(candidate, to_measure=_to_measure(spec))


def _estimated_candidate(
    library: Library, spec: CandidateSpec, workload: Workload, id_if_missing: str
) -> Candidate:
    target = _to_measure(spec)

    def missing(error: InputError) -> Candidate:
        evidence = Missing(
            id=id_if_missing,
            model=catalogue.display_name(spec.model),
            workload=workload,
            setup=Setup(settings=target.settings, gpu=spec.gpu, endpoint=spec.endpoint),
            reason=str(error),
            needs_thinking_length=isinstance(error, ThinkingLengthError),
            is_too_big=isinstance(error, TooBigError),
            has_too_short_a_context=isinstance(error, TooLongError),
            remedies=error.remedies if isinstance(error, TooBigError) else "",
        )
        return Candidate(evidence, to_measure=target)

    if spec.endpoint:
        return missing(InputError("An endpoint has to be measured."))
    cards = hardware.read(spec.gpu or "").name
    try:
        run = estimates.estimate_for(library, spec.model, cards, target.settings, workload)
    except InputError as error:
        return missing(error)
    return Candidate(evidence_from(run), to_measure=target)


def keeping_what_does_not_fit(candidate: Candidate, has_a_rival_that_runs: bool) -> Candidate:
    """Keeps a set-up that cannot run the workload in the comparison, marked as not fitting.

    If the requests are too long for every model, it is the workload that needs changing.
    """
    missing = candidate.evidence
    if not isinstance(missing, Missing):
        return candidate
    if not (missing.is_too_big or (missing.has_too_short_a_context and has_a_rival_that_runs)):
        return candidate
    settings = missing.setup.settings
    precision = settings.precision or catalogue.usual_precision(missing.model)
    setup = replace(missing.setup, settings=replace(settings, precision=precision))
    return Candidate(
        DoesNotFit(
            id=f"too-big-{crc32(repr((missing.model, setup)).encode()):08x}",
            model=missing.model,
            workload=missing.workload,
            setup=setup,
            reason=missing.reason,
            lacks="memory" if missing.is_too_big else "context",
        )
    )
