"""Corrects a step's rate for how tightly its random arrivals happened to be bunched.

Tail latency comes from the densest bunches of work: arrivals close together, or long requests that
overlap. A finite step that starts from an empty queue usually holds milder ones than an endless
stream at its rate, and so flatters the server. The arrival process is known, so the luck of the
draw can be measured and taken out: a control variate, applied to the rate.
"""

import math
from bisect import bisect
from collections.abc import Sequence
from functools import cache

import numpy as np

from bench.core.request_records import Floats, Records
from bench.core.step import Step
from bench.core.workload import Workload

DENSEST_SHARE = 0.04
MEMORIES = (1.5, 5.0)
"""How far back arrivals still matter to a request, in request durations."""
FEWEST_BUNCHES = 8
POISSON_MEANS: list[float] = np.geomspace(0.1, 1e7, 400).tolist()


def gap_spread(workload: Workload) -> float:
    """Returns the coefficient of variation of the gaps between arrivals, or 0 if not random."""
    return {"poisson": 1.0, "bursty": workload.burstiness}.get(workload.arrival, 0.0)


def relative_work(steps: Sequence[Step]) -> list[Floats]:
    """Returns the time that each request's tokens take, as a multiple of the run's mean.

    There is one array for each step.
    """
    tables = [step.records for step in steps if step.records]
    known = np.concatenate([records.ok for records in tables])
    prompt_ms, token_ms = (
        min((ms for step in steps if (ms := step.median_ms(metric))), default=0.0)
        for metric in ("ttft", "tpot")
    )
    prompts, answers = (
        np.concatenate([records[column] for records in tables])
        for column in ("input_tokens", "output_tokens")
    )
    work = prompt_ms * _over_mean(prompts, known) + token_ms * np.maximum(answers - 1, 0)
    return np.split(_over_mean(work, known), np.cumsum([len(records) for records in tables])[:-1])


def _over_mean(values: Floats, known: np.ndarray) -> Floats:
    """Divides the values by their mean. A value that is not known counts as average."""
    known = known & (values > 0)
    return np.where(known, values / values[known].mean(), 1) if known.any() else np.ones(len(known))


def pressure(records: Records, rate: float, spread: float, work: Floats | None = None) -> float:
    """Returns the factor by which the step's bunches made its load heavier than its rate.

    The rate times this factor is the rate whose bunches are typically as dense as this step's.
    """
    ok = records.ok
    if not spread or ok.sum() < 12:
        return 1.0
    times = records["scheduled_s"] * rate
    work = np.ones(len(times)) if work is None else work
    lasted_s = (records["last_token_s"] - records["scheduled_s"])[ok]
    in_flight = rate * float(lasted_s.mean() / work[ok].mean())
    # A step that holds only a few bunches of a size has no densest ones to speak of.
    largest = max(in_flight, len(times) / FEWEST_BUNCHES)
    sizes = (max(min(memory * in_flight, largest), 4 * spread**2) for memory in MEMORIES)
    bunches = [min(size, len(times) / 2) for size in sizes]
    if spread == 1:
        ratios = [_overlap_ratio(times, work, bunch) for bunch in bunches]
    else:
        ratios = [_span_ratio(times, int(bunch), spread) * work.mean() for bunch in bunches]
    return min(max(float(sum(ratios)) / len(ratios), 0.5), 1.25)


def _overlap_ratio(times: Floats, work: Floats, bunch: float) -> float:
    """Returns that factor for Poisson arrivals, from how many requests overlap at the busiest.

    If none had to wait, each would overlap a Poisson number of others. That holds whatever their
    lengths (M/G/∞), so it shows the luck of arrivals and lengths at once.
    """
    ended = np.sort(times + bunch * work, kind="stable").searchsorted(times, "right")
    count = math.ceil(DENSEST_SHARE * len(times))
    densest = np.partition(np.arange(len(times)) - ended, -count)[-count:].sum() / count
    return poisson_mean_with_tail(float(densest)) / bunch


def poisson_mean_with_tail(tail_mean: float) -> float:
    """Returns the mean of the Poisson count whose highest `DENSEST_SHARE` average `tail_mean`.

    It interpolates between the two nearest of `POISSON_MEANS`, which are found by bisection.
    """
    above = bisect(POISSON_MEANS, tail_mean, key=_poisson_tail_mean)
    nearest = POISSON_MEANS[max(0, above - 1) : above + 1]
    return float(np.interp(tail_mean, [_poisson_tail_mean(mean) for mean in nearest], nearest))


@cache
def _poisson_tail_mean(mean: float) -> float:
    """Returns the average of the highest `DENSEST_SHARE` of a Poisson count's values.

    The probabilities are summed here, since importing SciPy takes longer than a whole comparison.
    """
    reach = 12 * math.sqrt(mean) + 30  # counts further from the mean are vanishingly unlikely
    counts = np.arange(max(0, math.floor(mean - reach)), math.ceil(mean + reach))
    log_weights = np.append(0.0, np.cumsum(np.log(mean / counts[1:])))
    chances = np.exp(log_weights - log_weights.max())
    chances /= chances.sum()
    edge = max(1, int(counts[np.searchsorted(np.cumsum(chances), 1 - DENSEST_SHARE)]))
    excess = float((np.maximum(counts - edge, 0) * chances).sum())
    return edge + excess / DENSEST_SHARE


def _span_ratio(times: Floats, bunch: int, spread: float) -> float:
    """Returns that factor for bursty arrivals, from the shortest spans of `bunch` arrivals."""
    bunch = max(bunch, 1)
    spans = np.sort(times[bunch:] - times[:-bunch])
    densest = float(spans[: math.ceil(DENSEST_SHARE * len(times))].mean())
    return _typical_densest_span(bunch, spread) / max(densest, 1e-9)


@cache
def _typical_densest_span(bunch: int, spread: float) -> float:
    """Returns the mean of the shortest spans of `bunch` gaps at rate 1: a gamma's lower tail."""
    from scipy.special import gammainc, gammaincinv  # slow to import, and rarely needed

    shape = bunch / spread**2
    edge = float(gammaincinv(shape, DENSEST_SHARE))
    return float(bunch * gammainc(shape + 1, edge) / DENSEST_SHARE)
