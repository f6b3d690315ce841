"""Joins readings into sweeps: the steps of one set-up go together, and nothing else is pooled."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath

from bench.core import hardware
from bench.core.matching import similar_lengths
from bench.formats.results import repeats
from bench.formats.results.reading import Reading

Sweep = list[Reading]

_LOAD_WORDS = (
    "c|cc|mc|conc?|(max[-_]?)?concurrency|clients?|users?|r|rr|(request[-_]?)?rate|qps|rps"
    "|n|np|(num[-_]?)?prompts"
)


def group(readings: Sequence[Reading]) -> list[Sweep]:
    steps = sorted(
        (replace(r, gpu=hardware.spelt(r.gpu, r.cards)) for r in repeats.merged(readings)),
        key=_order,
    )
    sweeps = []
    for same in _split(steps, _setup):
        for labelled in _split(_without_loads_in_labels(same), lambda reading: reading.label):
            for tuned in _told_apart(_split(labelled, lambda r: r.tuning), lambda r: r.tuning):
                for alike in _by_lengths(tuned):
                    sweeps += _by_experiment([r for r in alike if not r.sums_up_others] or alike)
    return sweeps


def repeats_a_load(sweep: Sequence[Reading]) -> bool:
    return len(set(map(_load, sweep))) < len(sweep)


def folders_of(sweep: Sequence[Reading]) -> list[str]:
    """Those that each hold several steps, and so may each be a sweep of their own."""
    held = Counter(reading.folder for reading in sweep)
    return sorted(PurePath(folder).name for folder, count in held.items() if count > 1)


def _split(readings: Iterable[Reading], key: Callable[[Reading], Hashable]) -> list[Sweep]:
    parts = defaultdict(list)
    for reading in readings:
        parts[key(reading)].append(reading)
    return list(parts.values())


def _load(reading: Reading) -> tuple[float, float]:
    return reading.step.rate or 0, reading.step.concurrency or 0


def _order(reading: Reading) -> tuple[float, float, float]:
    return *_load(reading), reading.step.throughput_rps or 0


def _setup(reading: Reading) -> Hashable:
    return (
        reading.tool,
        # With no model's name to go by, only the folder says what belongs together.
        reading.model or ("in", reading.folder),
        reading.gpu,
        reading.cards or 1,
        reading.engine,
        reading.engine_version,
        reading.precision,
        reading.settings,
        reading.traits,
        reading.dataset,
        reading.arrivals,
    )


def _told_apart(parts: list[Sweep], said: Callable[[Reading], Iterable[str]]) -> list[Sweep]:
    """What the parts do not share becomes a trait of each."""
    shared = set.intersection(*(set(said(part[0])) for part in parts))
    return [
        [replace(r, traits=(*r.traits, *(x for x in said(r) if x not in shared))) for r in part]
        for part in parts
    ]


def _without_load(words: str, reading: Reading) -> str:
    """Such as "base" from "base_c8". In "tp8" and "tp_8" the 8 is something else."""
    step = reading.step
    loads = [rf"{re.escape(f'{x:g}')}(\.0)?" for x in (*_load(reading), step.requests) if x]
    figure = "|".join(loads + ["inf"] * (not step.rate))
    pattern = (
        rf"(^|[-_ ,]+)(?<![tpd]p[-_ ])(({_LOAD_WORDS})[-_= ]?)?({figure})"
        rf"([-_ ]?({_LOAD_WORDS})(?![-_= ]?\d))?(?![a-z\d]|\.\d)"
    )
    return re.sub(pattern, "", words, flags=re.IGNORECASE).strip("-_ ,")


def _without_loads_in_labels(readings: Sweep) -> Sweep:
    """Labels that differ only by each step's own load are one label."""
    bare = {}
    for own in _split(readings, lambda reading: reading.label):
        if own[0].label and len(set(map(_load, own))) == 1:
            bare[own[0].label] = _without_load(own[0].label, own[0])
    times = Counter(bare.values())
    shared = {label: rest or None for label, rest in bare.items() if times[rest] > 1}
    return [replace(r, label=shared.get(r.label or "", r.label)) for r in readings]


def _by_lengths(readings: Sweep) -> list[Sweep]:
    # Alike with a sweep's shortest and longest is alike with all of it.
    sweeps: list[tuple[Sweep, list[list[float]]]] = []
    for reading in readings:
        lengths = reading.step.input_tokens, reading.step.output_tokens
        for home in sweeps:
            pairs = zip(lengths, home[1], strict=True)
            if all(similar_lengths(own, end) for own, ends in pairs for end in ends):
                break
        else:
            home = [], [[], []]
            sweeps.append(home)
        home[0].append(reading)
        for own, ends in zip(lengths, home[1], strict=True):
            if own:
                ends[:] = min([own, *ends]), max([own, *ends])
    return [sweep for sweep, _ in sweeps]


def _by_experiment(sweep: Sweep) -> list[Sweep]:
    """The author's notes tell experiments apart, and where one load comes twice, so do paths."""

    def notes(reading: Reading) -> tuple[str, ...]:
        bare = ((key, _without_load(value, reading)) for key, value in reading.unused)
        return tuple(f"{key} {value}" for key, value in bare if value)

    noted = _split(sweep, notes)
    # A note that is new for every step, such as a time, says nothing of the set-up.
    is_telling = len(noted) < len(sweep) or len(set(map(_load, sweep))) == 1
    if not repeats_a_load(sweep):
        is_telling = all(len(part) > 1 for part in noted)
    parts = _told_apart(noted, notes) if is_telling else [sweep]
    return [found for part in parts for found in _by_path(part)]


def _by_path(sweep: Sweep) -> list[Sweep]:
    if not repeats_a_load(sweep):
        return [sweep]
    rows_in = Counter(reading.file for reading in sweep)
    return _split(sweep, lambda r: r.file if rows_in[r.file] > 1 else _path_without_load(r))


def _path_without_load(reading: Reading) -> str:
    path = re.sub(r"\d{8}[-_T]\d{6}|stage_\d+", "", reading.file)
    for load in filter(None, _load(reading)):
        path = re.sub(rf"(?<![\d.]){re.escape(f'{load:g}')}(\.0)?(?!\d)", "", path)
    return path
