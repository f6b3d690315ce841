"""Writes Prometheus alert rules for each limit of the SLA, and for nearing capacity."""

import json
from collections.abc import Iterator
from typing import Any

from bench import wording
from bench.core.note import Note
from bench.core.sla import Limit, Metric
from bench.deploy import notes
from bench.deploy.files import DeploymentFile, as_yaml
from bench.deploy.plan import DeployPlan
from bench.measure.engine_versions import version_at_least
from bench.stats.capacity import capacity

METRICS_READ_FROM = (0, 32)
"""The oldest vLLM whose metrics and buckets are known to be those below."""
WINDOW, LASTING = "5m", "5m"
HISTOGRAMS: dict[Metric, str] = {
    "ttft": "vllm:time_to_first_token_seconds",
    "tpot": "vllm:request_time_per_output_token_seconds",
    "e2e": "vllm:e2e_request_latency_seconds",
}
# fmt: off
BUCKETS_S: dict[Metric, tuple[float, ...]] = {
    "ttft": (0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10,
             20, 40, 80, 160, 640, 2560),
    "tpot": (0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20,
             40, 80),
    "e2e": (0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920,
            7680),
}
# fmt: on
MEASURED = ("estimate", "at_least", "tested")
"""The kinds of capacity that are neither a guess nor a ceiling."""


def alerts(plan: DeployPlan) -> DeploymentFile:
    sla, share = plan.wishes.sla, plan.wishes.utilisation
    model = f"{{model_name={json.dumps(plan.served_name, ensure_ascii=False)}}}"
    running = f"vllm:num_requests_running{model}"

    def requests(more_labels: str) -> str:
        """Queries the rate of requests. vLLM's count names no model, so a join picks it out."""
        counted = f'http_requests_total{{handler=~"/v1/(chat/)?completions"{more_labels}}}'
        return f"sum(rate({counted}[{WINDOW}]) and on (job, instance) {running})"

    failed = requests(',status!="2xx"')
    rules = [_latency_rule(limit, model) for limit in sla.limits]
    rules += [
        _rule(
            "VllmFailuresOverSla",
            f"{failed} / {requests('')} > {sla.max_failure_rate:.10g}",
            f"Over {sla.max_failure_rate * 100:g}% of requests fail.",
        ),
        _rule("VllmAbsent", f"absent({running})", "No server of the model is being scraped."),
    ]
    if rps := _cautious_rps(plan):
        finished = f"sum by (job, instance) (rate(vllm:request_success_total{model}[{WINDOW}]))"
        summary = f"A server is over {share:.0%} of its capacity of {wording.number(rps)} req/s."
        is_near = f"{finished} > {share * rps:.4g}"
        rules.append(_rule("VllmNearCapacity", is_near, summary, severity="warning"))
    for rule in rules:
        rule["labels"]["deployment"] = plan.name
    steps = [
        "Add this to Prometheus's rule_files, and scrape /metrics on each vLLM server. "
        "The nginx that clients use does not pass /metrics on.",
        "vLLM's times leave out the network and any load balancer, and its status codes leave out "
        "a stream that breaks.",
    ]
    body = as_yaml({"groups": [{"name": plan.name, "rules": rules}]})
    return DeploymentFile(f"{plan.name}.rules.yaml", body, steps)


def warnings(plan: DeployPlan) -> Iterator[Note]:
    """Finds what the rules cannot watch, or can watch only roughly."""
    sla = plan.wishes.sla
    for limit in sla.limits:
        yield from _not_on_a_bucket_edge(limit)
    if not sla.limits:
        yield notes.NoLatencyAlert()
    if _cautious_rps(plan) is None:
        yield notes.NoCapacityAlert()
    if not version_at_least(METRICS_READ_FROM, plan.version):
        yield notes.MetricsMayDiffer(plan.version)


def _cautious_rps(plan: DeployPlan) -> float | None:
    """Returns the capacity that a budget would count on, if it was really measured."""
    server_capacity = capacity(plan.run, plan.wishes.sla)
    is_measured = server_capacity.kind in MEASURED and not plan.run.prediction
    return server_capacity.for_budget if is_measured else None


def _rule(
    name: str, expression: str, summary: str, severity: str = "critical", **labels: str
) -> dict[str, Any]:
    """Makes one rule. Prometheus reads the summary as a template, so it must hold no run's text."""
    return {
        "alert": name,
        "expr": expression,
        "for": LASTING,
        "labels": {"severity": severity, **labels},
        "annotations": {"summary": summary},
    }


def _latency_rule(limit: Limit, model: str) -> dict[str, Any]:
    rates = f"sum by (le) (rate({HISTOGRAMS[limit.metric]}_bucket{model}[{WINDOW}]))"
    seconds, last = limit.ms / 1000, BUCKETS_S[limit.metric][-1]
    # A quantile is never given as more than the last edge.
    over = f"> {seconds:.10g}" if seconds < last else f">= {last:g}"
    return _rule(
        f"Vllm{limit.metric.capitalize()}OverSla",
        f"histogram_quantile({limit.percentile / 100:.10g}, {rates}) {over}",
        f"{limit.name} is over {limit.ms:,.10g} ms.",
        limit=str(limit),
    )


def _not_on_a_bucket_edge(limit: Limit) -> Iterator[Note]:
    edges_ms = [round(edge * 1000) for edge in BUCKETS_S[limit.metric]]
    if limit.ms in edges_ms:
        return
    below = max((edge for edge in edges_ms if edge < limit.ms), default=0)
    above = min((edge for edge in edges_ms if edge > limit.ms), default=None)
    if above is None:
        yield notes.LimitPastLastBucket(limit, below)
    else:
        yield notes.LimitBetweenBuckets(limit, below, above)
