"""Lays models out on the cards that the user owns: a replica on each, or servers across several."""

from collections.abc import Sequence

from msgspec.structs import replace

from bench.core import catalogue, hardware
from bench.core.candidate import CandidateSpec
from bench.core.evidence import Missing
from bench.core.sla import Sla
from bench.core.workload import Workload
from bench.formats.list_prices import names_an_api
from bench.service.library import Library
from bench.service.lookup import USUAL_WORKLOAD
from bench.service.model_evidence import model_candidates

CARDS_PER_SERVER = (1, 2, 4, 8)


def layouts(model: CandidateSpec, owned: str) -> list[CandidateSpec]:
    """Lists the model on each number of cards that a server can have, from the fewest."""
    cards = hardware.read(owned)
    settings = replace(model.settings, tensor_parallel_size=1)
    return [
        replace(model, gpu=cards.with_count(count).name, settings=settings)
        for count in CARDS_PER_SERVER
        if count <= cards.count
    ]


def on_own_cards(
    library: Library, specs: Sequence[CandidateSpec], owned: str, workload: Workload, sla: Sla
) -> list[CandidateSpec]:
    """Places models on the user's cards.

    One model alone is tried in every layout. Of several, each gets the fewest cards that hold it.
    """

    def is_a_model(spec: CandidateSpec) -> bool:
        return spec.model not in library.runs() and not names_an_api(spec.model)

    if len(specs) == 1 and is_a_model(specs[0]):
        return layouts(specs[0], owned)

    def has_evidence(way: CandidateSpec, load: Workload) -> bool:
        candidate = model_candidates(library, {0: way}, [], load, sla)[0]
        return not isinstance(candidate.evidence, Missing)

    def placed(spec: CandidateSpec) -> CandidateSpec:
        if spec.gpu or spec.endpoint or not is_a_model(spec):
            return spec
        if (count := spec.settings.tensor_parallel_size) > 1:
            return replace(spec, gpu=hardware.read(owned).with_count(count).name)
        ways, loads = layouts(spec, owned), [workload]
        # A task's lengths are unknown until it is measured, so a usual workload tells what fits.
        if not (workload.input_tokens and workload.output_tokens):
            loads.append(catalogue.workloads()[USUAL_WORKLOAD])
        return next((way for load in loads for way in ways if has_evidence(way, load)), ways[-1])

    return list(map(placed, specs))
