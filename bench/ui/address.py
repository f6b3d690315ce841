"""The models, GPU and workload of a question, as query parameters."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import zip_longest
from typing import TypeVar

import msgspec

from bench.compare.examples import LANDING
from bench.core import catalogue, thinking
from bench.core.assumptions import LETTERS
from bench.core.candidate import CandidateSpec, check_model_name
from bench.core.endpoint_access import EndpointAccess
from bench.core.errors import InputError
from bench.core.setups import SETTINGS, EngineSettings
from bench.core.workload import Workload
from bench.formats import list_prices
from bench.measure.address import is_typed_as_http, parse_address
from bench.service import saved_inputs, selections
from bench.service.lookup import find_hardware
from bench.service.resolver import Selection, select
from bench.ui.server import library

Value = TypeVar("Value")
OPENING = Selection((CandidateSpec(model="Mistral 7B"), CandidateSpec(model="Gemma 2 9B")))
PARAMETERS = (*LETTERS, "gpu", "workload")


def to_query(selection: Selection) -> dict[str, str]:
    query: dict[str, object] = {}
    for place, spec in zip(LETTERS, selection.specs, strict=False):
        query |= {place: spec.model, f"gpu_{place}": spec.gpu, f"endpoint_{place}": as_typed(spec)}
        chosen = (x for x in SETTINGS if x.value(spec.settings) != x.default)
        query |= {f"{x.name}_{place}": x.value(spec.settings) for x in chosen}
    query |= {"gpu": selection.gpu, "workload": selection.workload and _name_of(selection.workload)}
    return {name: str(value) for name, value in query.items() if value is not None}


def as_typed(spec: CandidateSpec) -> str | None:
    """Gives the endpoint with http:// only if the user wrote it, as that lets a key be sent."""
    if spec.endpoint and parse_address(spec.endpoint).is_unencrypted and not spec.access.typed_http:
        return spec.endpoint.removeprefix("http://")
    return spec.endpoint


def _name_of(workload: Workload) -> str:
    if catalogue.workloads().get(workload.name) == workload:
        return workload.name
    return saved_inputs.keep(library(), "workload", workload)


def from_query(query: Mapping[str, str]) -> tuple[Selection, list[str]]:
    """Returns the selection in an address, and a message for each parameter that was ignored."""
    names_any = any(place in query for place in LETTERS)
    defaults = (LANDING.a, LANDING.b) if names_any else tuple(x.model for x in OPENING.specs)
    specs, problems = [], []

    def read(reader: Callable[[str], Value], text: str | None) -> Value | None:
        try:
            return reader(text) if text else None
        except InputError as error:
            problems.append(f"Ignored in the address: {error}")
            return None

    for place, default in zip_longest(LETTERS, defaults):
        if spec := read(partial(_spec, query, place), query.get(place) or default):
            specs.append(spec)
        elif default:
            specs.append(CandidateSpec(model=default))
    gpu, workload = read(_gpu, query.get("gpu")), read(_workload, query.get("workload"))
    return select(library(), specs, gpu, workload), problems


def checked_name(name: str) -> str:
    if list_prices.names_an_api(name):
        return list_prices.PREFIX + list_prices.named(name).name
    check_model_name(name)
    return catalogue.display_name(name.strip())


def _spec(query: Mapping[str, str], place: str, name: str) -> CandidateSpec:
    texts = {x.name: query[key] for x in SETTINGS if (key := f"{x.name}_{place}") in query}
    try:
        settings = msgspec.convert(texts, EngineSettings, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{name[:100]} has a setting that cannot be read: {error}.") from error
    name = name if name in library().runs() else checked_name(name)
    (settings,) = thinking.for_each([name], [settings], tokens_for_all=False)
    gpu, endpoint = query.get(f"gpu_{place}"), query.get(f"endpoint_{place}")
    if endpoint:
        url = parse_address(endpoint).url
        return CandidateSpec(
            model=name,
            gpu=gpu,
            settings=settings.of_requests(),
            endpoint=url,
            access=EndpointAccess(typed_http=is_typed_as_http(endpoint)),
        )
    return CandidateSpec(model=name, gpu=_gpu(gpu) if gpu else None, settings=settings)


def checked_gpu(name: str) -> str:
    is_listed = name in selections.choices(library()).gpus
    return name if is_listed else find_hardware(library(), name[:100])


def _gpu(name: str) -> str:
    """Hardware with no run yet, such as this machine's, is taken at its word."""
    try:
        return checked_gpu(name)
    except InputError:
        return " ".join(name.split())[:100]


def _workload(name: str) -> Workload:
    built_in = catalogue.workloads()
    if name in built_in:
        return built_in[name]
    if not name.startswith("workload-"):
        raise InputError(f"There is no workload {name[:60]!r}. They are: {', '.join(built_in)}.")
    found: Workload = saved_inputs.kept(library(), "workload", name, Workload)
    return found
