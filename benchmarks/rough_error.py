"""Fits the rough estimate's efficiency on public GPU results, and scores it for each kind.

    python -m benchmarks.rough_error [--each] [--write]

Each set-up is predicted from a fit that left its model out: a dense one on that card, in every
precision and count, and any other on every card. A kind's band is the factor on speed that nine in
ten of its set-ups were within. The pair error is the same for the ratio of two dense models on one
card. The baseline is the same simulator at the cards' rated figures.
--write saves the fit and the bands for the product.
"""

import argparse
import itertools
import math
from statistics import median

import numpy as np
from msgspec.structs import asdict, replace

from bench.predict.bands import KINDS, ErrorRecord, band
from bench.predict.calibration import fit_positive, newton_move
from bench.predict.roofline import Efficiency
from bench.predict.rough import FITTED, server_of
from bench.predict.simulator import simulate
from benchmarks.speed_results import FIGURES, set_ups

# A first guess for each field of Efficiency, and its standard deviation as a logarithm.
PRIORS = {
    "bandwidth": (0.85, 0.1),
    "flops": (0.8, 0.1),
    "kv_bandwidth": (0.75, 0.2),
    "sequence_s": (3e-5, 1),
    "lag_s": (3e-3, 1),
    "layer_s": (5e-5, 1),
    "overlap": (0.5, 0.4),
    "attention_flops": (0.7, 0.3),
    "narrow_flops": (1.5, 0.15),
    "reuse": (600, 0.7),
    "expert_reuse": (200, 0.7),
    "recurrent_passes": (100, 1),
    "state_bandwidth": (0.6, 0.4),
    "expert_layer_s": (3e-5, 1),
    "variety": (0.8, 0.15),
    "pcie_gb_s": (8, 0.7),
    "pcie_s": (3e-5, 1),
    "nvlink_gb_s": (150, 0.7),
    "nvlink_s": (1e-5, 1),
    # The old server's further time for each sequence, which the estimate leaves out.
    "old_engine_s": (1e-4, 1),
}
START, PRIOR_SPREAD = np.array(list(PRIORS.values())).T
RATED = Efficiency(1, 1, 1, sequence_s=0, lag_s=0, layer_s=0, overlap=1, narrow_flops=2)
OLD_SERVER = "0.7.3"
NOISE = 0.15
DIFFERENCE = 0.15
ROUNDS = 4
COVERAGE = 0.9
LAYER_KINDS = {"experts", "hybrid", "latent", "windows"}
HEADINGS = ("TTFT", "TPOT", "End to end", "Throughput")


def predicted(server, case):
    sent, first, last, _ = simulate(server, case.requests, case.times)
    answers = case.requests.answers
    return {
        "ttft_ms": 1000 * np.median(first - sent),
        "tpot_ms": 1000 * np.median((last - first) / (answers - 1)),
        "e2e_s": np.mean(last - sent),
        "tokens_per_s": answers.sum() / (last.max() - sent.min()),
    }


def server_for(one, efficiency, old_engine_s=0.0):
    if one.version == OLD_SERVER:
        efficiency = replace(efficiency, sequence_s=efficiency.sequence_s + old_engine_s)
    return server_of(one.subject, one.gpu, one.cards, one.batching, one.kv_gib, efficiency)


def fitted_server(one, values):
    return server_for(one, Efficiency(*values[:-1].tolist()), float(values[-1]))


def misses(one, server):
    """For each figure seen, its name and the logarithm of predicted ÷ seen."""
    found = []
    for case in one.cases:
        figures = predicted(server, case)
        found += [(name, math.log(figures[name] / seen)) for name, seen in case.seen.items()]
    return found


def deviations(one, server):
    return [miss / NOISE for _, miss in misses(one, server)]


def residuals(runs, values):
    found = [x for one in runs for x in deviations(one, fitted_server(one, values))]
    return np.array([*found, *np.log(values / START) / PRIOR_SPREAD])


def fold(one):
    return one.model, None if set(one.kinds) & LAYER_KINDS else one.gpu.name


def fitted(runs):
    """The values, and the residuals' slopes. Queues make those jumpy, so the steps are wide."""
    values = START
    for _ in range(ROUNDS):
        nudges = np.exp(DIFFERENCE * np.eye(len(values)))
        rises = [residuals(runs, values * x) - residuals(runs, values / x) for x in nudges]
        slopes = np.column_stack(rises) / (2 * DIFFERENCE)
        for _ in range(2):
            values = values * np.exp(newton_move(slopes, residuals(runs, values))[0])
    return values, slopes


def left_out(runs, values, slopes, rounds=3):
    """Each fold's values. Its steps use the whole fit's slopes, but none of its own results."""
    owners = [fold(one) for one in runs for case in one.cases for _ in case.seen]
    owners, found = owners + ["prior"] * len(values), {}
    for key in dict.fromkeys(map(fold, runs)):
        rest, own = [one for one in runs if fold(one) != key], values
        kept = slopes[[owner != key for owner in owners]]
        for _ in range(rounds):
            own = own * np.exp(newton_move(kept, residuals(rest, own))[0])
        found[key] = own
    return found


def speed_needed(one, server):
    """The slowdown that would have fitted this set-up best."""

    def slowed(by):
        return np.array(deviations(one, server._replace(timing=server.timing.slowed(float(by[0])))))

    return float(fit_positive(slowed, np.ones(1), 8).values[0])


def covering(factors):
    """The rank that a further set-up stays within nine times in ten, or else the widest."""
    ordered = sorted(max(factor, 1 / factor) for factor in factors)
    rank = min(len(ordered), math.ceil(COVERAGE * (len(ordered) + 1)))
    return math.ceil(100 * ordered[rank - 1]) / 100


def evidence_for(kind, runs):
    """Beyond two cards the links set the error, so layers are judged there as a last resort."""
    every = [n for n, one in enumerate(runs) if kind in one.kinds]
    return [n for n in every if runs[n].cards <= 2 and kind in LAYER_KINDS] or every


def pair_factors(runs, needed):
    """How far off the ratio of two dense models' speeds was, where a source ran both alike."""
    groups = {}
    for one, factor in zip(runs, needed, strict=True):
        if list(one.kinds) == ["dense"]:
            publisher = one.source.partition("-")[0]  # a built-in run's source is its id
            groups.setdefault((publisher, one.hardware, one.version), []).append((one, factor))
    pairs = (pair for group in groups.values() for pair in itertools.combinations(group, 2))
    return [own / other for (one, own), (two, other) in pairs if one.model != two.model]


def int4_gains(runs, servers):
    """Throughput in INT4 ÷ that in 16 bits, seen and predicted, wherever a source ran both."""
    pairs = {}
    for one, server in zip(runs, servers, strict=True):
        for case in (case for case in one.cases if "tokens_per_s" in case.seen):
            steady = len(case.times) < len(case.requests.prompts)
            load = f"{len(case.times)} at once" if steady else "overloaded"
            paces = np.array([case.seen["tokens_per_s"], predicted(server, case)["tokens_per_s"]])
            key = one.subject.name, one.hardware, one.version, load, len(case.requests.prompts)
            pairs.setdefault(key, {})[one.subject.precision] = paces
    for (*names, _), paces in pairs.items():
        if {"int4", "16-bit"} <= set(paces):
            yield *names, *(f"{gain:.2f}" for gain in paces["int4"] / paces["16-bit"])


def typical(found, figure=None):
    errors = [abs(math.exp(miss) - 1) for name, miss in found if figure in (None, name)]
    return f"{median(errors):.0%}" if errors else "–"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", action="store_true", help="list every set-up's errors")
    parser.add_argument("--write", action="store_true")
    asked, runs = parser.parse_args(), set_ups()
    values, slopes = fitted(runs)
    without = left_out(runs, values, slopes)
    servers = [fitted_server(one, without[fold(one)]) for one in runs]
    missed, needed = list(map(misses, runs, servers)), list(map(speed_needed, runs, servers))
    rated = [misses(one, server_for(one, RATED)) for one in runs]
    for one, found, factor in zip(runs, missed, needed, strict=True) if asked.each else ():
        row(one.source, one.name, *(typical(found, x) for x in FIGURES), f"{factor:.2f}")

    places = {kind: evidence_for(kind, runs) for kind in KINDS}
    records = {
        kind: ErrorRecord(
            len(ns), len({runs[n].model for n in ns}), covering(needed[n] for n in ns)
        )
        for kind, ns in places.items()
        if ns
    }
    row("Kind", "Set-ups", "Models", *HEADINGS, "All", "All, rated", "Factors", "Band")
    for kind, ns in places.items():
        found, baseline = ([x for n in ns for x in each[n]] for each in (missed, rated))
        factors = sorted(needed[n] for n in ns)
        row(
            KINDS[kind],
            len(ns),
            len({runs[n].model for n in ns}),
            *(typical(found, figure) for figure in (*FIGURES, None)),
            typical(baseline),
            f"{factors[0]:.2f} to {factors[-1]:.2f}" if ns else "–",
            band([kind], records),
        )
    row("INT4 ÷ 16-bit", "Hardware", "vLLM", "Load", "Seen", "Left out")
    for gain in int4_gains(runs, servers):
        row(*gain)
    pairs = pair_factors(runs, needed)
    print(f"Of {len(pairs)} pairs on one card, nine in ten ratios were within {covering(pairs)}.")
    text = as_toml(Efficiency(*values[:-1].tolist()), len(runs), records, covering(pairs))
    print(text, f"The old engine's further time for each sequence: {values[-1]:.3g} s", sep="\n")
    if asked.write:
        FITTED.write_text(text, encoding="utf-8")


def as_toml(efficiency, runs, records, pair_error):
    lines = ["# Written by benchmarks/rough_error.py.", f"runs = {runs}"]
    lines += [f"error = {records['dense'].error}", f"pair_error = {pair_error}", "", "[efficiency]"]
    lines += [f"{name} = {x:.3g}" for name, x in asdict(efficiency).items()] + ["", "[kinds]"]
    for kind, record in records.items():
        fields = ", ".join(f"{name} = {x}" for name, x in asdict(record).items())
        lines.append(f"{kind} = {{ {fields} }}")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    main()
