"""Answers an `ObserveRequest`: reads the metrics, stores an observed run, and sizes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bench import wording
from bench.compare.request import CompareRequest
from bench.compare.snapshot import check_title
from bench.core.endpoint_access import Header
from bench.core.errors import InputError, check_range
from bench.core.observation import MAX_REPLICAS
from bench.core.run import Run
from bench.core.setups import EngineOptions
from bench.core.sla import Sla, parse_sla
from bench.measure.address import Address
from bench.observe import prometheus, report, scraping
from bench.observe.access import address_to_read, secret_in, without_repeats
from bench.observe.history import History
from bench.observe.request import MOST_SECONDS, MOST_SERVERS, USUAL_SECONDS, ObserveRequest
from bench.observe.runs import model_name, observed_run
from bench.plan.options import PlanOption
from bench.service import comparisons, runs
from bench.service.assumptions import assumptions_from
from bench.service.cheaper_set_ups import cheaper_than
from bench.service.comparisons import Comparison
from bench.service.library import Library
from bench.service.lookup import find_hardware
from bench.service.model_evidence import runs_of_model
from bench.service.plans import spec_of
from bench.service.pricing import checked_price


@dataclass(frozen=True)
class Observed:
    """A request with what the servers reported, and all that follows from the two."""

    library: Library
    request: ObserveRequest
    history: History
    run: Run | None
    """None if the servers were too idle to show a capacity."""

    @cached_property
    def comparison(self) -> Comparison | None:
        """The answer for the observed run alone."""
        if self.run is None:
            return None
        assumed, title = self.request.assumptions, self.request.title
        asked = CompareRequest(names=(self.run.id,), assumptions=assumed, title=title)
        return comparisons.compare(self.library, asked)

    @cached_property
    def cheaper(self) -> list[PlanOption] | None:
        """The set-ups that may cost less. None if the model or its own cost is unknown."""
        return cheaper_than(self.library, self.comparison.decision) if self.comparison else None

    @property
    def compare_command(self) -> str | None:
        """The command that sets the cheaper set-ups beside the observed one."""
        if not (self.run and self.cheaper):
            return None
        specs, assumed = list(map(spec_of, self.cheaper)), self.request.assumptions
        # A run takes no cards or precision, but each option is given once for every candidate.
        specs.insert(0, specs[0])
        precisions = [spec.settings.precision or "" for spec in specs]
        rents = (round(option.assessed.price or 0, 2) for option in self.cheaper)
        return CompareRequest(
            names=(self.run.id, *(spec.model for spec in specs[1:])),
            gpu=_once_if_alike([spec.gpu or "" for spec in specs]),
            engine=EngineOptions(precision=_once_if_alike(precisions)),
            assumptions=replace(
                assumed, price=assumed.price and (*assumed.price, *rents), purchase=()
            ),
        ).as_command()

    @property
    def ask_again_command(self) -> str:
        """The command that gives the same answer from the stored run."""
        assert self.comparison is not None
        return replace(self.comparison.request, title="").as_command()

    @property
    def figures(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        decision = self.comparison.decision if self.comparison else None
        return report.observed_json(
            self.history, self.request.checkpoint, decision, self.cheaper or []
        )


def _once_if_alike(values: Sequence[str]) -> tuple[str, ...]:
    return tuple(values[:1] if len(set(values)) == 1 else values)


def observe(
    library: Library,
    request: ObserveRequest,
    progress: scraping.Progress | None = None,
    typed_secret: str | None = None,
) -> Observed:
    """Checks every option before it reads anything, as watching takes minutes.

    `typed_secret` is a token or USER:PASSWORD that was typed into a page.
    """
    _check(request)
    gpu = None if request.gpu is None else find_hardware(library, request.gpu)
    sla = None if request.assumptions.sla is None else parse_sla(request.assumptions.sla)
    settings, addresses = request.engine.for_one_model(), _addresses(request, typed_secret)
    if request.prometheus:
        history = prometheus.read_history(
            addresses[0], request.since_s, request.model, request.labels
        )
    else:
        seconds = USUAL_SECONDS if request.seconds is None else request.seconds
        history = scraping.watch(addresses, seconds, request.model, progress)
    sla = sla or _benchmarked_sla(library, model_name(history, request.checkpoint))
    if run := observed_run(history, request.checkpoint, gpu, settings, sla, request.replicas):
        runs.add(library, [run])
    return Observed(library, request, history, run)


def _benchmarked_sla(library: Library, model: str) -> Sla | None:
    """Returns the SLA for which the user last searched this model's capacity, if they did."""
    own = (run for run in runs_of_model(library.runs(), model) if not run.built_in)
    slas = {run.created_at: sla for run in own if run.created_at and (sla := run.searched_sla)}
    return slas[max(slas)] if slas else None


def _check(request: ObserveRequest) -> None:
    if bool(request.urls) == bool(request.prometheus):
        raise InputError(
            "Give either the address of each vLLM server to watch, or --prometheus URL to read "
            "their history."
        )
    if request.prometheus:
        request.refuse(["seconds"], "with --prometheus, whose history is set by --since")
    else:
        request.refuse(["since", "label"], "without --prometheus")
    if len(request.urls) > MOST_SERVERS:
        servers = wording.count(MOST_SERVERS, "server")
        raise InputError(f"At most {servers} can be watched. For more, use --prometheus.")
    check_range("--seconds", request.seconds, 1, MOST_SECONDS)
    check_range("--replicas", request.replicas, 1, MAX_REPLICAS)
    check_title(request.title)
    options = request.assumptions
    currency = assumptions_from(options).currency
    for amount in options.price:
        checked_price("monthly", amount, currency)
    for amount in options.purchase:
        checked_price("own", amount, currency)


def _addresses(request: ObserveRequest, typed_secret: str | None) -> list[Address]:
    secret = (typed_secret or "").strip() or secret_in(request.auth_variable)
    pairs = (option.partition("=") for option in request.access.headers)
    headers = [Header(name.strip(), variable.strip()) for name, _, variable in pairs]
    ca_file = request.access.ca_file and str(Path(request.access.ca_file).expanduser())
    urls = [request.prometheus] if request.prometheus else request.urls
    addresses = [address_to_read(url, secret, headers, ca_file) for url in urls]
    if not any(address.tls for address in addresses):
        request.refuse(["ca_file"], "without an https address")
    return without_repeats(addresses)
