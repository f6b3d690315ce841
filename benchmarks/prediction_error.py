"""The simulator's error on the real vLLM steps that `prediction_steps` recorded, and its speed.

    python -m benchmarks.prediction_error [--role tuning]

Each model is calibrated on its capacity search alone. The baseline scales the search's nearest
step by the number of tokens, as one would by hand.
"""

import argparse
import time
from statistics import median

from bench.core.arrivals import StepPlan
from bench.formats.bundle import read_bundle
from bench.predict.calibration import calibrate
from bench.predict.curves import predict_curve
from bench.predict.query import PredictionQuery
from bench.predict.runs import LEAST_REQUESTS, long_step
from bench.predict.single_steps import predict_step
from benchmarks.prediction_steps import RECORDED

FIGURES = (("e2e", "mean"), ("ttft", "p99"))


def recorded():
    return read_bundle(RECORDED.name, RECORDED.read_bytes()).runs


def by_hand(search, step):
    def tokens(one):
        return one.input_tokens + one.output_tokens

    pace = step.throughput_rps * tokens(step)
    alike = [other for other in search.steps if bool(other.rate) == bool(step.rate)]
    near = min(alike, key=lambda other: abs(other.throughput_rps * tokens(other) - pace))
    scales = (step.output_tokens / near.output_tokens, step.input_tokens / near.input_tokens)
    return [near.latency_ms[m][rank] * x for (m, rank), x in zip(FIGURES, scales, strict=True)]


def scores(runs, role):
    """For each step: its run, the errors of each way to predict it, and whether the band held."""
    searches = {run.model: run for run in runs if run.label == "calibration"}
    bases = {model: calibrate(search) for model, search in searches.items()}
    for run in (run for run in runs if run.label == role):
        (step,), basis = run.steps, bases[run.model]
        lengths = run.workload
        question = PredictionQuery(
            input_tokens=lengths.input_tokens, output_tokens=lengths.output_tokens
        )
        plan = StepPlan(rate=step.rate, concurrency=step.concurrency, requests=step.requests)
        same = predict_step(basis, question, plan, run.seed).steps[0]
        plan = long_step(step.rate, LEAST_REQUESTS) if step.rate else plan
        steady = predict_step(basis, question, plan).steps[0]
        seen = [step.latency_ms[metric][rank] for metric, rank in FIGURES]
        said = {
            "same arrivals": [same.latency_ms[metric][rank] for metric, rank in FIGURES],
            "steady load": [steady.latency_ms[metric][rank] for metric, rank in FIGURES],
            "by hand": by_hand(searches[run.model], step),
        }
        errors = {
            way: [a / b - 1 for a, b in zip(ms, seen, strict=True)] for way, ms in said.items()
        }
        bands = [same.band_ms[metric][rank] for metric, rank in FIGURES]
        yield run, errors, [low <= ms <= high for ms, (low, high) in zip(seen, bands, strict=True)]


def seconds(work):
    times = []
    for _ in range(5):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--role", default="held out")
    runs = recorded()
    found = list(scores(runs, parser.parse_args().role))
    for run, errors, _ in found:
        step, (e2e, ttft) = run.steps[0], errors["same arrivals"]
        cells = [run.model, run.workload.lengths(), step.describe_load(), step.requests]
        print("|", *(f"{cell} |" for cell in cells), f"{e2e:+.1%} | {ttft:+.1%} |")
    for way in found[0][1]:
        e2e, ttft = (median(abs(errors[way][n]) for _, errors, _ in found) for n in (0, 1))
        print(f"Median error, {way}: mean end to end {e2e:.1%}, p99 TTFT {ttft:.1%}")
    print("Inside the band:", *(f"{sum(x[2][n] for x in found)} of {len(found)}" for n in (0, 1)))
    basis = calibrate(runs[0])
    print(f"Calibration {seconds(lambda: calibrate(runs[0])):.2f} s")
    print(f"Curve {seconds(lambda: predict_curve(basis, PredictionQuery(input_tokens=128))):.2f} s")


if __name__ == "__main__":
    main()
