"""The question as the pages ask it: models, a GPU and a workload, and what speaks for each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bench import catalogue, hardware
from bench.decide.leaderboard import UNKNOWN_GPU, distinct_workloads, gpu_of
from bench.formats import list_prices
from bench.matching import same_prompts, workload_differences
from bench.memory.needs import chosen_settings
from bench.run import Run
from bench.service.apis import for_api
from bench.service.library import Library
from bench.service.lookup import USUAL_GPU, USUAL_WORKLOAD
from bench.service.speaking import Evidence, Lack, Wanted, speak_for
from bench.setups import SETTINGS, EngineSettings
from bench.sla import Sla
from bench.workload import Workload

Stored = Mapping[str, Run]


class Asked(NamedTuple):
    """A pick that names a run is pinned to it. A GPU or workload of None follows the pins."""

    picks: tuple[Wanted, ...]
    gpu: str | None = None
    workload: Workload | None = None

    def with_pick(self, place: int, pick: Wanted) -> "Asked":
        return self._replace(picks=(*self.picks[:place], pick, *self.picks[place + 1 :]))

    def without(self, place: int) -> "Asked":
        return self._replace(picks=(*self.picks[:place], *self.picks[place + 1 :]))


def of_runs(run_ids: Sequence[str]) -> Asked:
    return Asked(tuple(map(Wanted, run_ids)))


def pins(asked: Asked, stored: Stored) -> dict[int, Run]:
    return {n: stored[pick.name] for n, pick in enumerate(asked.picks) if pick.name in stored}


def model_of(pick: Wanted, stored: Stored) -> str:
    return stored[pick.name].model if pick.name in stored else catalogue.display_name(pick.name)


def settled(asked: Asked, stored: Stored) -> Asked:
    """With its GPU and workload spelt out, so that they stay when a pin goes."""
    runs = list(pins(asked, stored).values())
    servers = [run for run in runs if run.setup.gpu or not run.setup.endpoint]
    usual = catalogue.workloads()[USUAL_WORKLOAD]
    return asked._replace(
        gpu=asked.gpu or next(map(gpu_of, servers), USUAL_GPU),
        workload=asked.workload or next((_as_offered(run.workload) for run in runs), usual),
    )


def workload_of(asked: Asked, stored: Stored) -> Workload:
    workload = settled(asked, stored).workload
    assert workload is not None
    return workload


def _as_offered(workload: Workload) -> Workload:
    workload = workload.with_thinking(0)
    built_in = catalogue.workloads().get(workload.name)
    alike = built_in and workload.second_hand and not workload_differences(workload, built_in)
    return built_in if built_in and alike else workload


def is_on(run: Run, workload: Workload) -> bool:
    return not workload_differences(run.workload, workload) or same_prompts(run.workload, workload)


def unpinned(asked: Asked, stored: Stored, places: Sequence[int] | None = None) -> Asked:
    """With the set-ups of those runs, or of all, in place of the runs."""
    asked, models = settled(asked, stored), [model_of(pick, stored) for pick in asked.picks]
    for place, run in pins(asked, stored).items():
        if places is None or place in places:
            # An example's settings were nobody's choice, unless they tell two candidates apart.
            chosen = not run.built_in or models.count(run.model) > 1
            asked = asked.with_pick(place, _set_up_of(run, asked.gpu, chosen))
    return asked


def _set_up_of(run: Run, usual_gpu: str | None, with_settings: bool) -> Wanted:
    setup = run.setup
    if setup.endpoint:
        settings = setup.settings.of_requests()
        return Wanted(run.model, setup.gpu, settings, setup.endpoint, run.access.typed_http)
    chosen = chosen_settings(run.model, setup)
    values = {x.name: x.value(chosen) for x in SETTINGS if not x.automatic}
    settings = EngineSettings(**values) if with_settings else EngineSettings()
    return Wanted(run.model, None if gpu_of(run) == usual_gpu else gpu_of(run), settings)


def on_gpu(asked: Asked, stored: Stored, gpu: str) -> Asked:
    """Every server moves to it. An endpoint stays where it is."""
    pinned = pins(asked, stored).items()
    moved = [n for n, run in pinned if gpu_of(run) != gpu and not run.setup.endpoint]
    asked = unpinned(asked, stored, moved)
    picks = (pick if pick.endpoint else pick._replace(gpu=None) for pick in asked.picks)
    return asked._replace(picks=tuple(picks), gpu=gpu)


def on_workload(asked: Asked, stored: Stored, workload: Workload) -> Asked:
    moved = [n for n, run in pins(asked, stored).items() if not is_on(run, workload)]
    return unpinned(asked, stored, moved)._replace(workload=workload)


def find(library: Library, asked: Asked, sla: Sla) -> list[Evidence | Lack]:
    """In the order of the picks."""
    stored = library.runs()
    asked, workload = settled(asked, stored), workload_of(asked, stored)
    named = {n: library.load(run.id) for n, run in pins(asked, stored).items()}
    models = {
        n: pick if pick.endpoint else pick._replace(gpu=_hardware(pick, asked.gpu))
        for n, pick in enumerate(asked.picks)
        if n not in named and not list_prices.is_api(pick.name)
    }
    found: dict[int, Evidence | Lack] = {n: Evidence(run) for n, run in named.items()}
    found |= speak_for(library, models, list(named.values()), workload, sla)
    rivals = [one.run for one in found.values()]
    return [
        found.get(n) or for_api(library, pick.name, workload, rivals, sla)
        for n, pick in enumerate(asked.picks)
    ]


def _hardware(pick: Wanted, usual: str | None) -> str | None:
    gpu, count = pick.gpu or usual, pick.settings.tensor_parallel_size
    if gpu is None or gpu == UNKNOWN_GPU:
        return None
    return hardware.read(gpu).with_count(count).name if count > 1 else hardware.gpu_name(gpu)


def with_counts_in_settings(asked: Asked) -> Asked:
    """So that a server still spans its cards when it moves to this machine's."""

    def counted(pick: Wanted) -> Wanted:
        cards = None if pick.endpoint else _hardware(pick, asked.gpu)
        count = hardware.read(cards).count if cards else 1
        spread = replace(pick.settings, tensor_parallel_size=count)
        return pick._replace(settings=spread) if count > 1 else pick

    return asked._replace(picks=tuple(map(counted, asked.picks)))


def showing(asked: Asked, found: Sequence[Evidence | Lack], run_ids: Sequence[str]) -> Asked:
    """Pins each of those runs that the rule passed over, as it may for an older but fuller one."""
    for place, one in enumerate(found):
        for run_id in (x for x in run_ids if isinstance(one, Evidence) and x in one.passed_over):
            asked = asked.with_pick(place, Wanted(run_id))
    return asked


def pinning(asked: Asked, found: Sequence[Evidence | Lack], tuned: Sequence[Run]) -> Asked:
    """Each tuned run takes its model's place, whose own settings were only the start."""
    free = {n: one.run for n, one in enumerate(found) if not one.run.setup.endpoint}
    for run in tuned:
        places = [n for n, had in free.items() if catalogue.display_name(had.model) == run.model]
        if (place := min(places, key=lambda n: free[n].id != run.id, default=None)) is None:
            continue
        if free.pop(place).id != run.id:
            asked = asked.with_pick(place, Wanted(run.id))
    return asked


def priced_runs(found: Sequence[Evidence | Lack]) -> list[Run]:
    """A model that nothing speaks for still has a name and hardware."""
    return [
        replace(one.run, id=f"wanted-{n}", model=catalogue.display_name(one.run.model))
        if isinstance(one, Lack)
        else one.run
        for n, one in enumerate(found)
    ]


class Choices(NamedTuple):
    models: list[str]
    gpus: list[str]
    workloads: list[Workload]


def choices(library: Library) -> Choices:
    """The catalogue's, and then those that only stored runs have."""

    def work_out() -> Choices:
        runs, built_in = library.runs().values(), list(catalogue.workloads().values())
        models = [model.name for model in catalogue.models().values()]
        gpus = [gpu.name for gpu in hardware.gpus()]
        servers = (run for run in runs if run.setup.gpu or not run.setup.endpoint)
        others = [x for x in distinct_workloads(runs) if _as_offered(x) not in built_in]
        return Choices(
            list(dict.fromkeys([*models, *sorted({run.model for run in runs})])),
            list(dict.fromkeys([*gpus, *sorted(set(map(gpu_of, servers)))])),
            built_in + others,
        )

    return library.remember(("choices", library.revision()), work_out)
