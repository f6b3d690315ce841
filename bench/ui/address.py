"""Converts the selected models, GPU and workload to and from the address's query parameters."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import zip_longest
from typing import TypeVar

import msgspec

from bench.compare.examples import OPENING_MODELS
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
PARAMETERS = (*LETTERS, "gpu", "workload")
NO_RIVAL = "none"
"""As the second candidate, it says that the first stands alone."""


def to_query(selection: Selection) -> dict[str, str]:
    """Returns the query parameters for a selection, leaving out settings that are not set."""
    query: dict[str, object] = {}
    for place, spec in zip(LETTERS, selection.specs, strict=False):
        query |= {
            place: spec.model,
            f"gpu_{place}": spec.gpu,
            f"endpoint_{place}": endpoint_as_typed(spec),
        }
        for setting in SETTINGS:
            if (value := setting.value(spec.settings)) != setting.default:
                query[f"{setting.name}_{place}"] = value
    query.setdefault(LETTERS[1], NO_RIVAL)
    query["gpu"] = selection.gpu
    query["workload"] = _workload_reference(selection.workload) if selection.workload else None
    return {name: str(value) for name, value in query.items() if value is not None}


def endpoint_as_typed(spec: CandidateSpec) -> str | None:
    """Returns the endpoint, with http:// only if the user typed it.

    Typing http:// is how a user allows an API key to be sent unencrypted.
    """
    if spec.endpoint and parse_address(spec.endpoint).is_unencrypted and not spec.access.typed_http:
        return spec.endpoint.removeprefix("http://")
    return spec.endpoint


def _workload_reference(workload: Workload) -> str:
    """Returns a built-in workload's name, or saves any other and returns its digest."""
    if catalogue.workloads().get(workload.name) == workload:
        return workload.name
    return saved_inputs.save_input(library(), "workload", workload)


def from_query(query: Mapping[str, str]) -> tuple[Selection, list[str]]:
    """Returns the selection in an address, and a message for each parameter that was ignored."""
    specs, problems = [], []

    def read(reader: Callable[[str], Value], text: str | None) -> Value | None:
        try:
            return reader(text) if text else None
        except InputError as error:
            problems.append(f"Ignored in the address: {error}")
            return None

    # The first two places fall back to the models that the app opens with.
    first = library().runs().get(query.get(LETTERS[0], ""))
    second = query.get(LETTERS[1], NO_RIVAL if first and first.observation else None)
    for place, default in zip_longest(LETTERS, OPENING_MODELS):
        if place == LETTERS[1] and second == NO_RIVAL:
            continue
        if spec := read(partial(_read_spec, query, place), query.get(place) or default):
            specs.append(spec)
        elif default:
            specs.append(CandidateSpec(model=default))
    gpu, workload = read(_read_gpu, query.get("gpu")), read(_read_workload, query.get("workload"))
    return select(library(), specs, gpu, workload), problems


def checked_name(name: str) -> str:
    """Returns the usual spelling of a model's or hosted API's name, or raises `InputError`."""
    if list_prices.names_an_api(name):
        return list_prices.PREFIX + list_prices.named(name).name
    check_model_name(name)
    return catalogue.display_name(name.strip())


def _read_spec(query: Mapping[str, str], place: str, name: str) -> CandidateSpec:
    """Reads the candidate at one place, such as "a", with its settings, GPU and endpoint."""
    texts = {
        setting.name: query[key]
        for setting in SETTINGS
        if (key := f"{setting.name}_{place}") in query
    }
    try:
        settings = msgspec.convert(texts, EngineSettings, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{name[:100]} has a setting that cannot be read: {error}.") from error
    name = name if name in library().runs() else checked_name(name)
    (settings,) = thinking.settings_for_each_model([name], [settings], tokens_for_all=False)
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
    return CandidateSpec(model=name, gpu=_read_gpu(gpu) if gpu else None, settings=settings)


def checked_gpu(name: str) -> str:
    """Returns the usual name of this hardware, or raises `InputError` if it is unknown."""
    is_listed = name in selections.choices(library()).gpus
    return name if is_listed else find_hardware(library(), name[:100])


def _read_gpu(name: str) -> str:
    """Like `checked_gpu`, but accepts an unknown name, since this machine may have no run yet."""
    try:
        return checked_gpu(name)
    except InputError:
        return " ".join(name.split())[:100]


def _read_workload(name: str) -> Workload:
    built_in = catalogue.workloads()
    if name in built_in:
        return built_in[name]
    if not name.startswith("workload-"):
        raise InputError(f"There is no workload {name[:60]!r}. They are: {', '.join(built_in)}.")
    saved: Workload = saved_inputs.load_input(library(), "workload", name, Workload)
    return saved
