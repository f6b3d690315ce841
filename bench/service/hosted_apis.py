"""Finds the evidence for a hosted API: runs at its provider's address, or else only its price."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from bench import wording
from bench.compare import token_prices
from bench.compare.best_run import by_workload, on_workload
from bench.core.candidate import Candidate, CandidateSpec
from bench.core.evaluation import Evaluation
from bench.core.evidence import HostedApi
from bench.core.prices import Prices
from bench.core.request_records import Floats
from bench.core.run import Run
from bench.core.sla import Sla
from bench.core.task import Task
from bench.core.workload import Workload
from bench.formats import list_prices
from bench.service import saved_inputs
from bench.service.library import Library
from bench.service.model_evidence import best_candidate


def listed_as(made: Run | Evaluation) -> str | None:
    """Returns its name in the price list, if it was made at a provider's own endpoint."""
    setup = made.setup
    listed = list_prices.at_endpoint(setup.endpoint or "", setup.served_name or made.model)
    return listed.name if listed else None


def api_candidate(
    library: Library, name: str, workload: Workload, servers: Sequence[Candidate], sla: Sla
) -> Candidate:
    """Returns the candidate for api:NAME. `servers` are those that it is compared with."""
    listed = list_prices.named(name).name
    ended = (run for run in library.runs().values() if run.state != "running")
    if timed := on_workload((run for run in ended if listed_as(run) == listed), workload):
        best = best_candidate(library, timed, sla)
        if best.run and best.run.steps:
            return best
    borrowed = borrowed_workload(workload, servers)
    return Candidate(HostedApi(id=list_prices.PREFIX + listed, model=listed, workload=borrowed))


def borrowed_workload(workload: Workload, servers: Sequence[Candidate]) -> Workload:
    """Returns the requests that an untimed API is billed for, which are like its rivals'."""
    runs = [server.run for server in servers if server.run]
    borrowed = Workload(
        name=workload.name,
        title=workload.title,
        second_hand=True,
        input_tokens=_borrowed_length("input_tokens", workload, runs),
        output_tokens=_borrowed_length("output_tokens", workload, runs),
    )
    return _with_shape_of(borrowed, workload, servers)


def _with_shape_of(borrowed: Workload, asked: Workload, servers: Sequence[Candidate]) -> Workload:
    """Gives an API's workload its rivals' spread of lengths, cached share and think time."""
    if not borrowed.input_tokens:
        return borrowed
    tested = [server for server in servers if server.run]
    like = tested[0].evidence.workload if tested else asked
    if like.cached_tokens() and like.input_tokens:
        prefix_share = like.shared_prefix_tokens / like.input_tokens
    else:
        prefix_share = fmean(map(token_prices.cached_share, tested)) if tested else 0.0
    prefix = min(round(prefix_share * borrowed.input_tokens), borrowed.input_tokens - 1)
    return borrowed.changed(
        shared_prefix_tokens=prefix,
        length_spread=like.length_spread,
        turns=like.turns,
        keeps_history=like.keeps_history,
        think_time_s=like.think_time_s,
        repeated_share=like.repeated_share,
    )


def priced_for_the_prompts(
    library: Library, prices: Prices, candidates: Sequence[Candidate], input_tokens: int | None
) -> Prices:
    """Applies any long-context prices to the prompts that these candidates are sent.

    `input_tokens` is the length that the user gave for candidates that state none.
    """
    if not token_prices.has_tiers(prices):
        return prices
    lengths = _prompt_lengths(library, candidates, input_tokens)
    return prices if lengths is None else token_prices.for_prompts(prices, lengths)


def _prompt_lengths(
    library: Library, candidates: Sequence[Candidate], input_tokens: int | None
) -> Floats | None:
    """Returns each prompt's length from the user's file, or else a sample of generated lengths."""
    first = candidates[0]
    if input_tokens and first.run is None:
        return np.array([float(input_tokens)])
    for digest in (each.evidence.workload.upload for each in candidates):
        if digest and saved_inputs.has_upload(library, digest):
            upload = saved_inputs.load_upload(library, digest)
            from_prompts = [prompt.rough_tokens for prompt in upload.prompts]
            lengths = from_prompts or [row.input_tokens for row in upload.trace]
            return np.array([max(1, tokens) for tokens in lengths], float)
    workload = first.evidence.workload
    mean = _borrowed_length("input_tokens", workload, [first.run] if first.run else [])
    mean = mean or input_tokens
    return token_prices.generated_prompt_lengths(workload, mean) if mean else None


def _borrowed_length(field: str, workload: Workload, runs: Sequence[Run]) -> int | None:
    """Returns the mean length in the rivals' runs, or else the workload's own."""
    if len(by_workload(runs)) > 1:  # a mean of unlike workloads describes none of them
        return None
    seen = [tokens for run in runs for step in run.steps if (tokens := getattr(step, field))]
    stated: int | None = getattr(workload, field)
    return round(fmean(seen)) if seen else stated


def marks_elsewhere(library: Library, name: str, task: Task) -> str:
    """Explains why marks from another address do not count for this API, or returns nothing."""
    for one in library.evaluations().values():
        served = one.setup.served_name or one.model
        is_namesake = one.setup.endpoint and served in (name, name.partition("/")[2])
        if is_namesake and one.task.digest == task.digest and listed_as(one) != name:
            return (
                f"The marks of {served} at {one.setup.endpoint} are not used, since that is not "
                f"the provider's own address for {name}. For a gateway, measure it there, name "
                "that run, and price it with `sizeup price RUN --input PRICE --output PRICE`."
            )
    return ""


def spending_warning(specs: Iterable[CandidateSpec]) -> str | None:
    """Warns that a capacity search can run up a bill, as any remote endpoint may be a paid one."""
    remote = dict.fromkeys(x.endpoint for x in specs if x.endpoint and not x.gpu)
    if not (paid := [url for url in remote if url and url.startswith("https://")]):
        return None
    return (
        f"A capacity search sends {wording.listed(paid)} as many requests as it can take. If they "
        "are paid by the token, measure one step instead, as in "
        "`sizeup measure MODEL --endpoint URL --rate 1 --requests 100`."
    )
