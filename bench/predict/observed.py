"""Makes a basis for predictions from the simulated server that an observed run holds."""

import math

from bench.core.run import Run
from bench.core.workload import MAX_TOKENS
from bench.memory.fit import Batching
from bench.predict.basis import Basis, generated_lengths
from bench.predict.calibration import EXTRAPOLATION, distance_between
from bench.predict.limits import layout_of_run
from bench.predict.rough import roofline
from bench.predict.simulator import Requests, SimulatedServer
from bench.predict.timing import Timing


def observed_basis(run: Run) -> Basis:
    """Returns the basis for an observed run's server. Its error grows as the lengths differ."""
    assert run.observation is not None
    assert run.prediction is not None
    stored, sample = run.observation.server, generated_lengths(run.workload)
    own_error = run.prediction.error

    def error(asked: Requests) -> float:
        further = 2 * EXTRAPOLATION * distance_between(asked, sample)
        return math.exp(math.hypot(math.log(own_error), further))

    server = SimulatedServer(
        Timing(*(stored.timing_s.get(name, 0.0) for name in Timing._fields)),
        Batching(stored.batch_tokens, stored.sequences),
        stored.kv_tokens,
        layout=layout_of_run(run, roofline().efficiency.variety),
        plans_ahead=stored.plans_ahead,
    )
    return Basis(
        model=run.model,
        setup=run.setup,
        workload=run.workload,
        server=server,
        sample=sample,
        # The server took these requests, whatever context the catalogue gives its model.
        context=run.setup.settings.max_model_len or MAX_TOKENS,
        error=error,
        calibrated_on=run.id,
        sla=run.workload.sla,
        credit=f"Simulated, after calibration on the server's own metrics in run {run.id}.",
        warnings=run.warnings,
    )
