"""Looks up runs, hardware and workloads by the names that users give them."""

import os
import re
from collections.abc import Collection
from contextlib import suppress

from bench import wording
from bench.compare.best_run import by_set_up, by_workload
from bench.core import catalogue, hardware
from bench.core.errors import InputError
from bench.core.hardware import Hardware
from bench.core.matching import workload_differences
from bench.core.option_groups import WorkloadOptions
from bench.core.run import Run
from bench.core.scaling import scaled_to_context
from bench.core.workload import Upload, Workload
from bench.service.file_lengths import keep_lengths
from bench.service.library import Library
from bench.service.workloads import build_workload

USUAL_GPU, USUAL_WORKLOAD = "RTX 3090", "api"


def runs_named(library: Library, name: str) -> list[Run]:
    """Returns the run with this id, or else the runs with this label, newest first.

    A label on runs of different set-ups or workloads is refused, as it could mean either.
    """
    if library.has_run(name):  # it may be a tuning's trial, which is not listed
        return [library.runs().get(name) or library.load(name)]
    label = " ".join(name.split()).casefold()
    labelled = [run for run in library.runs().values() if label and run.label.casefold() == label]
    if len(by_set_up(labelled)) > 1 or len(by_workload(labelled)) > 1:
        raise InputError(
            f"The label {name[:100]!r} is on runs of different set-ups: "
            f"{wording.listed([run.id for run in labelled[:5]])}. Name one by its id."
        )
    return labelled


def find_hardware(library: Library, name: str, count: int = 1) -> str:
    """Returns the exact name of the hardware that the user means, with `count` cards if given.

    A family's name, such as H100, means the same card in every command. That is the one that the
    user's own runs were on, or else the built-in runs, or else the first in the catalogue.
    """
    named = hardware.read(name)
    if count > 1 and named.count not in (1, count):
        raise InputError(f"{named.name} is {named.count} cards, and tensor parallelism is {count}.")
    card = None if named.gpu else _only_card_with_runs(library, named.card)
    return (card or hardware.choose(name)).with_count(max(count, named.count)).name


def _only_card_with_runs(library: Library, family: str) -> Hardware | None:
    """Returns the one card whose name has all of the family's words and that has real runs."""
    words = _words(family)
    real = [run for run in library.runs().values() if run.source != "predicted" and run.setup.gpu]
    for built_in in (False, True):
        gpus = {run.setup.gpu or "" for run in real if run.built_in == built_in}
        cards = {hardware.read(gpu).with_count(1) for gpu in gpus}
        alike = [card for card in cards if words and words <= _words(card.name)]
        # A run that names only the family can be priced by no other name.
        alike = [card for card in alike if words == _words(card.name)] or alike
        if len(alike) == 1:
            return alike[0]
    return None


def _words(name: str) -> set[str]:
    return set(re.findall(r"\w+", name.casefold()))


def find_workload(
    library: Library, name: str, models: Collection[str] = (), context_tokens: int | None = None
) -> Workload:
    """Returns a built-in workload, one that a stored run has, or one that is read from a file.

    A file may have been measured both as written and rewritten. The way that has runs of more of
    `models` is taken, and then the one with any runs, and then its sessions, and then the one as
    written. With `context_tokens`, the workload's lengths are scaled to that context.
    """

    def is_named(workload: Workload) -> bool:
        return name.casefold() in (workload.name.casefold(), workload.label.casefold())

    if built_in := next(filter(is_named, catalogue.workloads().values()), None):
        return scaled_to_context(built_in, Upload(), context_tokens)[0]
    if (observed := library.runs().get(name)) and observed.observation:
        return scaled_to_context(observed.workload, Upload(), context_tokens)[0]
    runs = library.runs().values()
    wanted = {catalogue.display_name(model) for model in models}

    def preference(workload: Workload) -> tuple[int, bool, bool, bool]:
        measured = {run.model for run in runs if not workload_differences(run.workload, workload)}
        return len(measured & wanted), bool(measured), workload.has_sessions, workload.as_written

    # The file may have been saved again since, so a stored run's name alone proves nothing.
    is_a_file = os.path.exists(name)
    newest_of_each_way: dict[bool, Workload] = {}
    for stored in dict.fromkeys(x.workload for x in runs if not (is_a_file and x.prediction)):
        is_scaled_so = context_tokens in (None, stored.given_context_tokens)
        is_wanted = (
            is_named(stored) and is_scaled_so and stored.as_written not in newest_of_each_way
        )
        if is_wanted and (not (is_a_file and stored.upload) or _is_from(name, stored)):
            newest_of_each_way[stored.as_written] = stored
    ways = newest_of_each_way.values() or _ways_to_send(library, name, context_tokens)
    return max(ways, key=preference)


def _is_from(path: str, workload: Workload) -> bool:
    """Tells whether a file, as it is now, gives the requests that a stored workload sent."""
    options = WorkloadOptions(
        name=path,
        input_tokens=workload.given_input_tokens,
        output_tokens=workload.given_output_tokens,
        scale_to_context=workload.given_context_tokens,
        as_written=workload.as_written if workload.has_own_prompts else None,
        arrival="trace" if workload.arrival == "trace" else None,
    )
    with suppress(InputError):
        return build_workload(options)[0].upload == workload.upload
    return False


def _ways_to_send(library: Library, path: str, context_tokens: int | None) -> list[Workload]:
    """Returns a file's workload when it is rewritten, and as it is sent by default."""
    if context_tokens is not None:  # which no text is sent with
        ways = [build_workload(WorkloadOptions(name=path, scale_to_context=context_tokens))]
    else:
        ways = [build_workload(WorkloadOptions(name=path, as_written=False))]
    if ways[0][1].prompts:
        with suppress(InputError):  # some requests cannot be sent as written
            ways.append(build_workload(WorkloadOptions(name=path)))
    for workload, upload in ways:
        keep_lengths(library, workload, upload)
    return [workload for workload, _ in ways]
