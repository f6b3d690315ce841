"""Small jobs, for tests that run them."""

from bench.core.arrivals import StepPlan
from bench.core.candidate import CandidateSpec
from bench.core.job_order import JobOrder
from bench.core.sla import parse_sla
from bench.core.workload import Workload
from bench.store import jobs, runs
from benchmarks.harness import eventually

WORKLOAD = Workload(name="small", input_tokens=16, output_tokens=4)


def order(*models, endpoint=None, **fields):
    sides = tuple(CandidateSpec(model=model, endpoint=endpoint) for model in models)
    fields = fields or {"step": StepPlan(concurrency=2, requests=6)}
    return JobOrder(
        candidates=sides, workload=WORKLOAD, seed=1, sla=parse_sla("ttft:p90<=100ms"), **fields
    )


def ended(db, job_id):
    return eventually(lambda: not (job := jobs.get_job(db, job_id)).active and job)


def with_steps(db, job_id, count):
    """The job's first run, once it has so many steps."""

    def found():
        made = runs.runs_of_job(db, job_id)
        return made and len((run := runs.load_run(db, made[0])).steps) >= count and run

    return eventually(found)
