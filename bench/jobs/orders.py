"""Builds the orders that follow from a stored run, and the run that follows from an order."""

import os
import shlex
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from bench.core.arrivals import StepPlan
from bench.core.candidate import CandidateSpec
from bench.core.errors import InputError
from bench.core.job_order import JobOrder, name_to_measure
from bench.core.run import Run
from bench.core.sla import Sla, parse_sla
from bench.core.thinking import with_thinking
from bench.core.time_limits import DEFAULT_TIMEOUT_S
from bench.formats.aliases import why_not_repeatable
from bench.measure.keys import SHARED_VARIABLE, several_origins
from bench.measure.preflight import Launch
from bench.measure.user_search import step_to_repeat

NOT_FROM_A_STORED_RUN = (
    "This server had engine arguments, which are never started from a stored run. Give them "
    "again, as in `sizeup measure MODEL --engine-arg=ARGUMENT`."
)


def spec_of(run: Run, engine_args: tuple[str, ...] = ()) -> CandidateSpec:
    """Returns the candidate that would measure a run's set-up again.

    A run may be anyone's, so its trust in remote code and its engine arguments are never copied.
    """
    setup = run.setup
    context = None if setup.endpoint else setup.settings.max_model_len  # which an endpoint tells
    return CandidateSpec(
        model=name_to_measure(run),
        settings=replace(
            setup.settings, trust_remote_code=False, max_model_len=context, engine_args=engine_args
        ),
        endpoint=setup.endpoint,
        api_key_env=run.api_key_env,
        access=run.access,
        gpu=setup.gpu if setup.endpoint else None,
    )


def order_to_extend(
    run: Run, sla: Sla, budget_s: float, engine_args: tuple[str, ...] = ()
) -> JobOrder:
    """Builds the order to measure longer, whose new run holds this one's steps and more."""
    if run.source != "measured" or run.seed is None:
        raise InputError(f"Run {run.id} was not measured by Sizeup, so it cannot be extended.")
    if why_not := why_not_repeatable(run):
        raise InputError(f"Run {run.id} cannot be extended. {why_not}")
    if engine_args != (run_args := run.setup.settings.engine_args):
        words = [
            "sizeup",
            "measure",
            "--extend",
            run.id,
            *(f"--engine-arg={argument}" for argument in run_args),
        ]
        raise InputError(
            f"Run {run.id} is extended only with the engine arguments that it had, given again "
            f"on the command line: `{shlex.join(words)}`."
        )
    return JobOrder(
        candidates=(replace(spec_of(run, engine_args), extends=run.id),),
        workload=run.workload,
        seed=run.seed,
        sla=sla,
        budget_s=budget_s,
        timeout_s=run.timeout_s or DEFAULT_TIMEOUT_S,
        beside_other_origins=run.beside_other_origins,
        task_token_limit=run.default_token_limit,
    )


def order_to_check(
    predicted: Run,
    calibrated_on: Run | None = None,
    engine_args: tuple[str, ...] = (),
    trust_remote_code: bool = False,
) -> JobOrder:
    """Builds the order that measures the very step that was simulated, with its arrivals.

    Engine arguments and trust in remote code must come from the user, and never from a run.
    """
    if why_not := why_not_repeatable(predicted):
        raise InputError(why_not)
    if predicted.setup.settings.engine_args != engine_args:
        raise InputError(NOT_FROM_A_STORED_RUN)
    (step,), spec = predicted.steps, spec_of(predicted, engine_args)
    spec = replace(spec, settings=replace(spec.settings, trust_remote_code=trust_remote_code))
    assert predicted.seed is not None
    origin = predicted
    if calibrated_on and calibrated_on.setup.endpoint == spec.endpoint:
        origin = calibrated_on
    if step.users:
        plan = step_to_repeat(predicted.workload, step)
    else:
        plan = StepPlan(
            rate=step.rate,
            concurrency=step.concurrency,
            requests=len(step.records or ()),
            ramp_s=predicted.workload.ramp_s,
        )
    spec = replace(spec, checks=predicted.id, api_key_env=origin.api_key_env, access=origin.access)
    return JobOrder(
        candidates=(spec,),
        workload=predicted.workload,
        seed=predicted.seed,
        step=plan,
        beside_other_origins=origin.beside_other_origins,
        task_token_limit=origin.default_token_limit,
    )


def with_key_variables(order: JobOrder, names: Sequence[str]) -> JobOrder:
    """Gives each candidate the variable that holds its API key. An empty name is none."""
    specs = (
        replace(spec, api_key_env=name if name and spec.endpoint else None)
        for spec, name in zip(order.candidates, names, strict=True)
    )
    return replace(order, candidates=tuple(specs))


def new_run(run_id: str, order: JobOrder, index: int, launch: Launch, base: Run | None) -> Run:
    """Builds the run of a candidate whose measuring begins. `base` is the run that it extends."""
    spec, steps = order.candidates[index], base.steps if base else ()
    usual_sla = order.sla == parse_sla(order.workload.sla)
    return Run(
        id=run_id,
        model=base.model if base else launch.model,
        source="measured",
        workload=with_thinking(order.as_sent(), spec.settings),
        setup=launch.setup,
        steps=steps,
        state="running",
        created_at=datetime.now(UTC),
        seed=order.seed,
        searched_sla=None if order.step else order.sla,
        step_sla=order.sla if order.step and not (usual_sla or spec.checks) else None,
        budget_s=None if order.step else order.budget_s + _seconds_given(base),
        timeout_s=order.timeout_s,
        api_key_env=spec.api_key_env,
        access=spec.access,
        beside_other_origins=order.beside_other_origins or several_origins(order.candidates),
        default_token_limit=order.default_token_limit,
        extends=spec.extends,
        inherited_steps=len(steps),
        checks=spec.checks,
        token_prices=launch.token_prices,
        warnings=base.warnings if base else (),
        label=base.label if base else "",
    )


def _seconds_given(run: Run | None) -> float:
    """Returns a run's time budget, or else the time that its steps took."""
    if run is None:
        return 0.0
    return run.budget_s or round(sum(step.duration_s for step in run.steps if step.duration_s))


def key_for(order: JobOrder, typed: str | None) -> str | None:
    """Returns the shared API key, for endpoints that have none of their own."""
    has_endpoint = any(spec.endpoint for spec in order.candidates)
    return (typed or os.environ.get(SHARED_VARIABLE)) if has_endpoint else None
