"""The command that repeats a run."""

import shlex
from collections.abc import Sequence

from bench import catalogue
from bench.order import DEFAULT_BUDGET_S, DEFAULT_TIMEOUT_S, MAX_BUDGET_S, name_to_measure
from bench.run import Run
from bench.setups import SETTINGS
from bench.workload import Workload

Options = dict[str, object]
"""None leaves an option out, and True is a flag."""


def repeat_command(run: Run) -> str:
    """For a run that Sizeup did not measure, the nearest thing to it on your own GPU."""
    return command_for([name_to_measure(run)], run)


def command_for(models: Sequence[str], run: Run) -> str:
    """Measures these models as that run was."""
    options = _server(run) | _requests(run.workload) | _arrivals(run) | _load(run)
    options |= {"seed": run.seed, "timeout": _unless(run.timeout_s, DEFAULT_TIMEOUT_S)}
    words = ["sizeup", "measure", *models]
    for name, value in options.items():
        if value is True:
            words.append(f"--{name}")
        elif value is not None:
            words += [f"--{name}", _text(value)]
    return shlex.join(words)


def _text(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _unless(value: object, default: object) -> object:
    return None if value == default else value


def _server(run: Run) -> Options:
    setup, settings = run.setup, run.setup.settings
    endpoint = {"endpoint": setup.endpoint, "api-key-env": run.api_key_env, "gpu": setup.gpu}
    return {
        **(endpoint if setup.endpoint else {}),
        **{x.flag[2:]: _unless(x.value(settings), x.default) for x in SETTINGS},
        "trust-remote-code": _unless(settings.trust_remote_code, False),
    }


def _named(workload: Workload) -> Workload:
    """What `--workload` alone would give."""
    known = catalogue.workloads()
    return known["api"] if workload.upload else known.get(workload.name, known["api"])


def _requests(workload: Workload) -> Options:
    manner: Options = {
        "natural-stop": _unless(not (workload.force_length or workload.as_written), False),
        "as-written": _unless(workload.as_written, False),
        "extra-body": _unless(workload.extra_body, ""),
    }
    if workload.upload:
        return {
            "workload": workload.name,
            "input-tokens": workload.given_input_tokens,
            "output-tokens": workload.given_output_tokens,
            **manner,
        }
    base = _named(workload)
    options: Options = {
        "workload": base.name,
        "input-tokens": _unless(workload.input_tokens, base.input_tokens),
        "output-tokens": _unless(workload.output_tokens, base.output_tokens),
    }
    if not workload.second_hand:  # of which only the lengths are known
        usual_prefix = base.with_lengths(workload.input_tokens, None).shared_prefix_tokens
        options["length-spread"] = _unless(workload.length_spread, base.length_spread)
        options["shared-prefix"] = _unless(workload.shared_prefix_tokens, usual_prefix)
    return options | manner


def _arrivals(run: Run) -> Options:
    workload, load = run.workload, _load(run)
    closed = workload.arrival == "closed"
    overruled = load.get("rate") if closed else load.get("concurrency")
    if workload.second_hand or workload.arrival == "trace" or overruled:
        return {}
    base = _named(workload)
    # A file may be a trace, whose own arrivals any other kind has to replace.
    usual = None if workload.upload else base.arrival
    options: Options = {"arrival": _unless(workload.arrival, usual)}
    if workload.arrival == "bursty":
        options["burstiness"] = _unless(workload.burstiness, base.burstiness)
    return options


def _load(run: Run) -> Options:
    if run.searched_sla:
        budget_s = run.budget_s and min(run.budget_s, MAX_BUDGET_S)
        return {"sla": run.searched_sla, "budget": _unless(budget_s, DEFAULT_BUDGET_S)}
    if run.seed is None or not run.steps:
        return {}
    step = run.steps[-1]
    return {
        "rate": step.rate,
        "concurrency": step.concurrency,
        "requests": len(step.records) if step.records else None,
        "ramp": _unless(run.workload.ramp_s, 0) if step.concurrency else None,
        "sla": run.step_sla,
    }
