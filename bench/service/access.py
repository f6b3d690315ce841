"""Gives the options --api-key-env, --header and --ca-file to the endpoints they are meant for."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from bench import wording
from bench.core.endpoint_access import HEADER_USAGE, EndpointAccess, Header
from bench.core.errors import InputError
from bench.core.job_order import JobOrder
from bench.core.option_groups import AccessOptions
from bench.core.options import for_each_model
from bench.jobs.orders import with_key_variables
from bench.measure.address import check_ca_file, parse_address
from bench.measure.keys import several_origins


def with_keys_named(order: JobOrder, variables: Sequence[str]) -> JobOrder:
    """Applies --api-key-env, which is given once for all models or once for each."""
    if len(variables) == 1 and variables[0] and several_origins(order.candidates):
        for spec in order.candidates:
            if spec.endpoint and parse_address(spec.endpoint).is_unencrypted:
                raise InputError(
                    f"One --api-key-env would go to several servers, and to {spec.endpoint} "
                    "unencrypted. Give it once for each model, with '' for one that needs no key."
                )
    variable_of_each = for_each_model("api_key_env", variables, len(order.candidates))
    return with_key_variables(order, [variable or "" for variable in variable_of_each])


def with_headers_and_ca_file(order: JobOrder, options: AccessOptions) -> JobOrder:
    """Applies --header and --ca-file to the order's endpoints and its judge's.

    An option that is not given leaves what the order had, such as an extended run's own.
    """
    judge = order.task.scoring.judge if order.task else None
    urls = [spec.endpoint for spec in order.candidates if spec.endpoint]
    if judge:
        urls.append(judge.endpoint)
    if not urls:
        options.refuse(["header"], "without an endpoint")
    if not any(parse_address(url).tls for url in urls):
        options.refuse(["ca_file"], "without an https endpoint")
    origins = list(dict.fromkeys(parse_address(url).origin for url in urls))
    headers = _headers_by_origin(options.headers, origins)
    ca_file = None
    if options.ca_file is not None:
        ca_file = str(Path(options.ca_file).expanduser().absolute())
        check_ca_file(ca_file)

    def changed(url: str, access: EndpointAccess) -> EndpointAccess:
        address = parse_address(url)
        if options.headers:
            access = replace(access, headers=tuple(headers[address.origin]))
        return replace(access, ca_file=ca_file) if ca_file and address.tls else access

    specs = tuple(
        replace(spec, access=changed(spec.endpoint, spec.access)) if spec.endpoint else spec
        for spec in order.candidates
    )
    if not (order.task and judge):
        return replace(order, candidates=specs)
    judge = replace(judge, access=changed(judge.endpoint, judge.access))
    task = replace(order.task, scoring=replace(order.task.scoring, judge=judge))
    return replace(order, candidates=specs, task=task)


def _headers_by_origin(options: Sequence[str], origins: Sequence[str]) -> dict[str, list[Header]]:
    """Reads each NAME=VARIABLE or NAME=VARIABLE@URL."""
    found: dict[str, list[Header]] = {origin: [] for origin in origins}
    for option in options:
        assignment, at_sign, url = option.partition("@")
        name, _, variable = assignment.partition("=")
        header = Header(name.strip(), variable.strip())
        origin = _named_origin(header, url, origins) if at_sign else _only_origin(header, origins)
        if header in found[origin]:
            continue
        if any(other.name.lower() == header.name.lower() for other in found[origin]):
            raise InputError(f"--header {header.name} is given twice for {origin}. Give it once.")
        found[origin].append(header)
    return found


def _only_origin(header: Header, origins: Sequence[str]) -> str:
    if len(origins) > 1:
        raise InputError(
            f"This job talks to {wording.listed(origins)}, so say which of them gets the header "
            f"{header.name}, like this: --header {header.name}=VARIABLE@{origins[0]}."
        )
    return origins[0]


def _named_origin(header: Header, url: str, origins: Sequence[str]) -> str:
    """No error repeats the URL, which would be part of a value if one was given by mistake."""
    try:
        origin = parse_address(url).origin
    except InputError:
        raise InputError(HEADER_USAGE) from None
    if origin not in origins:
        raise InputError(
            f"--header {header.name} is for a server that this job does not use. After the @, "
            f"write one of: {', '.join(origins)}."
        )
    return origin
