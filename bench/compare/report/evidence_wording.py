"""Says in words what a candidate's figures rest on, or why it has none."""

from bench import wording
from bench.core import hardware, thinking
from bench.core.candidate import Candidate
from bench.core.evidence import Estimated, Missing, WithRun
from bench.core.setups import ADVANCED_SETTINGS, ENGINE_ARGS

PASSED_OVER_SHOWN = 3


def describe_evidence(candidate: Candidate) -> str:
    """Names a candidate's evidence with its set-up, and the runs that were passed over."""
    evidence = candidate.evidence
    if isinstance(evidence, Missing):
        return evidence.reason
    if not isinstance(evidence, WithRun):
        return evidence.credit or ""
    run, settings = evidence.run, evidence.setup.settings
    details = (
        settings.precision,
        thinking.trait(run),
        *(
            setting.trait(settings)
            for setting in (*ADVANCED_SETTINGS, ENGINE_ARGS)
            if setting.value(settings)
        ),
        hardware.name_of(run.setup),
        run.workload.label,
    )
    source = wording.source(run).capitalize()
    if not isinstance(evidence, Estimated):
        source += f", run {run.id}"
    sentence = f"{source} ({', '.join(filter(None, details))})."
    if not candidate.passed_over:
        return sentence
    others = wording.listed(candidate.passed_over[:PASSED_OVER_SHOWN])
    return f"{sentence} Also stored, but not used: {others}."


def why_no_evidence(missing: Missing) -> str:
    """Says which model, workload and hardware have no evidence, and why."""
    setup = missing.setup
    where = f"at {setup.endpoint}" if setup.endpoint else f"on {setup.gpu or 'an unknown GPU'}"
    return (
        f"There are no figures for {missing.model} with {missing.workload.label} {where}. "
        f"{missing.reason}"
    )
