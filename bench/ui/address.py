"""The models, GPU and workload of a question, as query parameters."""

from collections.abc import Mapping

import msgspec

from bench import catalogue, thinking
from bench.assumptions import LETTERS
from bench.errors import InputError
from bench.examples import LANDING
from bench.formats import list_prices
from bench.measure.address import is_typed_as_http, parse_address
from bench.order import Side
from bench.service import asking, keeping
from bench.service.asking import Asked
from bench.service.lookup import find_hardware
from bench.service.speaking import Wanted
from bench.setups import SETTINGS, EngineSettings
from bench.ui.server import library
from bench.workload import Workload

OPENING = Asked((Wanted("Mistral 7B"), Wanted("Gemma 2 9B")))
PARAMETERS = (*LETTERS, "gpu", "workload")


def to_query(asked: Asked) -> dict[str, str]:
    query: dict[str, object] = {}
    for place, pick in zip(LETTERS, asked.picks, strict=False):
        query |= {place: pick.name, f"gpu_{place}": pick.gpu, f"endpoint_{place}": as_typed(pick)}
        chosen = (x for x in SETTINGS if x.value(pick.settings) != x.default)
        query |= {f"{x.name}_{place}": x.value(pick.settings) for x in chosen}
    query |= {"gpu": asked.gpu, "workload": asked.workload and _name_of(asked.workload)}
    return {name: str(value) for name, value in query.items() if value is not None}


def as_typed(pick: Wanted) -> str | None:
    """Gives the endpoint with http:// only if the user wrote it, as that lets a key be sent."""
    if pick.endpoint and parse_address(pick.endpoint).is_unencrypted and not pick.typed_http:
        return pick.endpoint.removeprefix("http://")
    return pick.endpoint


def _name_of(workload: Workload) -> str:
    if catalogue.workloads().get(workload.name) == workload:
        return workload.name
    return keeping.keep(library(), "workload", workload)


def from_query(query: Mapping[str, str]) -> tuple[Asked, list[str]]:
    """The question, and a message for each parameter that had to be ignored."""
    named = any(place in query for place in LETTERS)
    usual = (LANDING.a, LANDING.b) if named else tuple(pick.name for pick in OPENING.picks)
    picks, problems = [], []
    for n, place in enumerate(LETTERS):
        fallback = [Wanted(usual[n])] if n < len(usual) else []
        try:
            name = query.get(place) or next((pick.name for pick in fallback), None)
            picks += [_pick(query, place, name)] if name else []
        except InputError as error:
            problems.append(f"Ignored in the address: {error}")
            picks += fallback
    asked = Asked(tuple(picks))
    for parameter, read in (("gpu", _gpu), ("workload", _workload)):
        try:
            if query.get(parameter):
                asked = asked._replace(**{parameter: read(query[parameter])})  # type: ignore[arg-type]
        except InputError as error:
            problems.append(f"Ignored in the address: {error}")
    return asked, problems


def checked_name(name: str) -> str:
    if list_prices.is_api(name):
        return list_prices.PREFIX + list_prices.named(name).name
    return catalogue.display_name(Side(model=name).model.strip())


def _pick(query: Mapping[str, str], place: str, name: str) -> Wanted:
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
        return Wanted(name, gpu, settings.of_requests(), url, is_typed_as_http(endpoint))
    return Wanted(name, _gpu(gpu) if gpu else None, settings)


def checked_gpu(name: str) -> str:
    is_listed = name in asking.choices(library()).gpus
    return name if is_listed else find_hardware(name[:100], list(library().runs().values()))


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
    found: Workload = keeping.kept(library(), "workload", name, Workload)
    return found
