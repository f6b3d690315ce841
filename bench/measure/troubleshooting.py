"""Follows up a step that had failures: waits for the server, finds the cause, or sets it aside."""

import math
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from bench.core.arrivals import StepPlan
from bench.core.request_records import Records
from bench.core.step import Step
from bench.measure.engine import Engine
from bench.measure.outages import set_aside_if_outage
from bench.measure.probe import Probe
from bench.measure.rate_limit_probe import measure_quota, suspects_quota
from bench.stats.rate_limit import known_quota, rate_limited

SERVER_ERRORS = ("error event", "http 400", "http 500", "aborted", "cut short")
MOST_CONTROL_REQUESTS = 40
ONLY_WHEN_FORCED = (
    "Requests fail only when their length is forced with ignore_eos, which some models do "
    "not support. Let answers stop naturally, and measure again."
)


class Troubleshooter:
    """Investigates each kind of failure once in a run. `engine` is None for an endpoint."""

    def __init__(self, probe: Probe, engine: Engine | None) -> None:
        self.probe, self.engine = probe, engine
        self._tried_quota = self._tried_natural_stop = False

    def examine(self, step: Step, earlier: Sequence[Step], searching: bool) -> Step:
        """Returns the step with what was learnt about its failures, perhaps set aside.

        Raises EngineError if the server is gone, since the step then says nothing about its load.
        """
        if step.records is None or step.records.ok.all():
            return step
        told_to_wait = self.probe.retry_at is not None
        if self.engine:
            self._check_engine(self.engine, step.records)
        elif self.probe.has_answered and _ends_in_failure(step.records):
            self.probe.wait_until_served()
        if known_quota(earlier) is None and suspects_quota(step, told_to_wait):
            step = self._with_quota(step, searching)
        return self._with_hint(set_aside_if_outage(step, earlier))

    def _check_engine(self, engine: Engine, records: Records) -> None:
        engine.check_running()
        if (records.table["error"] == "timeout").any():
            self.probe.check_not_hung()
        engine.check_healthy(self.probe.cancel)

    def _with_quota(self, step: Step, searching: bool) -> Step:
        """Measures the server's rate limit, and records it on the step if there is one."""
        if self._tried_quota:
            return step
        self._tried_quota = True
        if (quota_rps := measure_quota(self.probe, step)) is None:
            return step
        limit_note = rate_limited(quota_rps)
        advice = f"{limit_note} This capacity is the quota's, and the hardware may carry more."
        step = structs.replace(step, quota_rps=quota_rps, warnings=(advice, *step.warnings))
        # Earlier steps had used up part of the quota, so the refusals do not belong to this load.
        aside = structs.replace(step, invalid_reason=limit_note, set_aside="rate limit")
        return aside if searching else step

    def _with_hint(self, step: Step) -> Step:
        """Adds a warning if requests fail only when their length is forced.

        To find out, it sends enough requests that stop naturally for some to fail if the cause were
        another.
        """
        errors = sum(step.failures.get(cause, 0) for cause in SERVER_ERRORS)
        if self._tried_natural_stop or step.set_aside or not self.probe.request_format.ignore_eos:
            return step
        if not (errors and step.requests):
            return step
        count = math.ceil(4 * step.requests / errors)
        if count > MOST_CONTROL_REQUESTS:
            return step
        self._tried_natural_stop = True
        natural = replace(self.probe.request_format, ignore_eos=False)
        if not self.probe.send(StepPlan(concurrency=4, requests=count), natural).records.ok.all():
            return step
        return structs.replace(step, warnings=(ONLY_WHEN_FORCED, *step.warnings))


def _ends_in_failure(records: Records) -> bool:
    """Returns whether the last request to be sent, or the last to end, failed."""
    return not (records.ok[-1] and records.ok[records["done_s"].argmax()])
