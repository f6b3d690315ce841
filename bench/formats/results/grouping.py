"""Groups readings into sweeps. A sweep is one set-up and workload, measured at several loads."""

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
    """Returns the readings as sweeps, each in order of load, with duplicates merged."""
    ordered = sorted(
        (
            replace(r, gpu=hardware.with_card_count(r.gpu, r.cards))
            for r in repeats.merged(readings)
        ),
        key=_order,
    )
    sweeps = []
    for same_setup in _split(ordered, _setup):
        for same_label in _split(_without_loads_in_labels(same_setup), lambda r: r.label):
            by_tuning = _split(same_label, lambda r: r.tuning)
            for same_tuning in _with_distinguishing_traits(by_tuning, lambda r: r.tuning):
                for same_lengths in _by_lengths(same_tuning):
                    single_loads = [r for r in same_lengths if not r.sums_up_others]
                    sweeps += _by_experiment(single_loads or same_lengths)
    return sweeps


def repeats_a_load(sweep: Sequence[Reading]) -> bool:
    """Returns whether two of the sweep's readings have the same rate and concurrency."""
    return len(set(map(_load, sweep))) < len(sweep)


def folders_of(sweep: Sequence[Reading]) -> list[str]:
    """Returns the names of the folders that hold several steps, and so may be separate sweeps."""
    steps_by_folder = Counter(reading.folder for reading in sweep)
    return sorted(PurePath(folder).name for folder, count in steps_by_folder.items() if count > 1)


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
    """Returns a key that is equal for readings of the same set-up."""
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


def _with_distinguishing_traits(
    parts: list[Sweep], describe: Callable[[Reading], Iterable[str]]
) -> list[Sweep]:
    """Adds to each part's traits the descriptions that not all the parts share."""
    shared = set.intersection(*(set(describe(part[0])) for part in parts))
    return [
        [
            replace(r, traits=(*r.traits, *(trait for trait in describe(r) if trait not in shared)))
            for r in part
        ]
        for part in parts
    ]


def _without_load(label: str, reading: Reading) -> str:
    """Removes a reading's own load from a label, so that "base_c8" becomes "base".

    The 8 in "tp8" or "tp_8" is left alone, since it is a degree of parallelism.
    """
    step = reading.step
    loads = [
        rf"{re.escape(f'{load:g}')}(\.0)?" for load in (*_load(reading), step.requests) if load
    ]
    if not step.rate:
        loads.append("inf")
    any_load = "|".join(loads)
    pattern = (
        rf"(^|[-_ ,]+)(?<![tpd]p[-_ ])(({_LOAD_WORDS})[-_= ]?)?({any_load})"
        rf"([-_ ]?({_LOAD_WORDS})(?![-_= ]?\d))?(?![a-z\d]|\.\d)"
    )
    return re.sub(pattern, "", label, flags=re.IGNORECASE).strip("-_ ,")


def _without_loads_in_labels(readings: Sweep) -> Sweep:
    """Gives one label to readings whose labels differ only by their own loads."""
    stripped = {}
    for same_label in _split(readings, lambda reading: reading.label):
        if same_label[0].label and len(set(map(_load, same_label))) == 1:
            stripped[same_label[0].label] = _without_load(same_label[0].label, same_label[0])
    counts = Counter(stripped.values())
    shared = {label: rest or None for label, rest in stripped.items() if counts[rest] > 1}
    return [replace(r, label=shared.get(r.label or "", r.label)) for r in readings]


def _by_lengths(readings: Sweep) -> list[Sweep]:
    """Splits readings into sweeps whose input lengths and output lengths are similar."""
    # Each sweep has the shortest and longest of its input lengths, and of its output lengths.
    # A length that is similar to both extremes is similar to everything between them.
    sweeps: list[tuple[Sweep, list[list[float]]]] = []
    for reading in readings:
        lengths = reading.step.input_tokens, reading.step.output_tokens
        for candidate in sweeps:
            sweep, ranges = candidate
            pairs = zip(lengths, ranges, strict=True)
            if all(similar_lengths(length, end) for length, extremes in pairs for end in extremes):
                break
        else:
            sweep, ranges = [], [[], []]
            sweeps.append((sweep, ranges))
        sweep.append(reading)
        for length, extremes in zip(lengths, ranges, strict=True):
            if length:
                extremes[:] = min([length, *extremes]), max([length, *extremes])
    return [sweep for sweep, _ in sweeps]


def _by_experiment(sweep: Sweep) -> list[Sweep]:
    """Splits a sweep by the extra fields that its author added, and then by its files' paths."""

    def notes(reading: Reading) -> tuple[str, ...]:
        stripped = ((key, _without_load(value, reading)) for key, value in reading.unused)
        return tuple(f"{key} {value}" for key, value in stripped if value)

    by_notes = _split(sweep, notes)
    # A note that is new for every step, such as a time, says nothing of the set-up.
    notes_matter = len(by_notes) < len(sweep) or len(set(map(_load, sweep))) == 1
    if not repeats_a_load(sweep):
        notes_matter = all(len(part) > 1 for part in by_notes)
    parts = _with_distinguishing_traits(by_notes, notes) if notes_matter else [sweep]
    return [experiment for part in parts for experiment in _by_path(part)]


def _by_path(sweep: Sweep) -> list[Sweep]:
    """Splits a sweep by its files' paths, but only if it has the same load twice."""
    if not repeats_a_load(sweep):
        return [sweep]
    rows_by_file = Counter(reading.file for reading in sweep)
    return _split(sweep, lambda r: r.file if rows_by_file[r.file] > 1 else _path_without_load(r))


def _path_without_load(reading: Reading) -> str:
    """Returns a reading's path without its time stamp, stage number or load."""
    path = re.sub(r"\d{8}[-_T]\d{6}|stage_\d+", "", reading.file)
    for load in filter(None, _load(reading)):
        path = re.sub(rf"(?<![\d.]){re.escape(f'{load:g}')}(\.0)?(?!\d)", "", path)
    return path
