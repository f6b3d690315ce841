"""Kills the worker, the engine or the app at seeded random moments, and checks what is left.

    python -m benchmarks.kill_test [--rounds 50] [--seed 1]
    SIZEUP_VLLM=PATH/TO/vllm python -m benchmarks.kill_test --real --rounds 3
    python -m benchmarks.kill_test --work evaluate|tune

Nothing but the running app does the recovering.
"""

import argparse
import os
import random
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from msgspec.structs import replace

from bench.core import catalogue, processes
from bench.core.candidate import CandidateSpec
from bench.core.job_order import JobOrder
from bench.core.option_groups import TaskOptions
from bench.core.setups import EngineSettings
from bench.core.sla import parse_sla
from bench.core.tuning import TOKENS, TuningScope
from bench.service import evaluation_lookup, tasks
from bench.store import evaluations, jobs, runs, tunings
from bench.store.database import open_store
from bench.store.integrity import first_fault
from benchmarks.app import App
from benchmarks.harness import eventually, stand_in_engine, stand_in_model

VICTIMS = ("worker", "engine", "app")


def saved(db, job_id):
    return {run_id: runs.load_run(db, run_id) for run_id in runs.runs_of_job(db, job_id).values()}


def answers(db, job_id):
    """Those that were given, by side and item."""
    return {
        (side, one.number)
        for side, name in evaluations.evaluations_of_job(db, job_id).items()
        for one in evaluations.load_answers(db, name)
        if not one.reply.error
    }


def order_for(db, work, sides, budget_s):
    if work == "evaluate":
        task, items = tasks.task_from(TaskOptions(name="classification"))
        evaluations.save_items(db, items)
        return replace(evaluation_lookup.order_for(sides, task), items_at_once=2, asks_again=True)
    asked = {"workload": catalogue.workloads()["short"], "sla": parse_sla("ttft:p90<=3s")}
    order = JobOrder(candidates=sides, seed=1, budget_s=budget_s, **asked)
    if work == "measure":
        return order
    poor = replace(sides[0], settings=EngineSettings(max_num_seqs=1))
    return replace(order, candidates=(poor,), budget_s=45, tunes=TuningScope(keeps=(TOKENS,)))


def find_victim(kind, app, job):
    """None while there is no such process. Of an engine's several, the one with the model."""
    with suppress(psutil.Error):
        if kind == "engine":
            return max(processes.marked(job.mark), key=lambda p: p.memory_info().rss, default=None)
        if kind == "app":
            return psutil.Process(app.process.pid)
        if job.state == "running" and processes.is_alive(job.holder):
            return psutil.Process(int(job.holder.partition(":")[0]))
    return None


def kill_once(db, app, order, kind, delay_s, after_a_step):
    """The stage at which it struck, or None if the job ended first."""
    job_id = jobs.add_job(db, order)

    def job():
        return jobs.get_job(db, job_id)

    eventually(lambda: job().state == "running")
    if after_a_step:
        eventually(lambda: any(run.steps for run in saved(db, job_id).values()), 600)
    time.sleep(delay_s)
    victim = eventually(lambda: not job().active or find_victim(kind, app, job()))
    if victim is True:
        return None
    struck, before, answered = job(), saved(db, job_id), answers(db, job_id)
    trials = {side: one.trials for side, one in tunings.tunings_of_job(db, job_id).items()}
    try:
        victim.kill()
    except psutil.NoSuchProcess:
        struck = None
    if kind == "app":
        app.stop()
        app.start()
    eventually(lambda: not job().active, 1800)

    after = saved(db, job_id)
    assert first_fault(db) is None
    assert job().state == "finished", job().message
    own = [run.state for run in after.values() if not run.part_of]
    assert order.tunes or own == ["finished"] * len(order.candidates) * order.benchmarks
    for run in (run for run in before.values() if run.steps):
        assert runs.load_run(db, run.id).steps[: len(run.steps)] == run.steps
    if order.task:
        now = answers(db, job_id)
        assert answered <= now
        assert len(now) == order.task.count * len(order.candidates), "an item has no answer"
    for side, tuning in tunings.tunings_of_job(db, job_id).items():
        assert tuning.is_finished
        assert tuning.trials[: len(trials.get(side, ()))] == trials.get(side, ())
        assert not any(x.failure for x in tuning.trials), "the kill was blamed on the settings"
    for run in after.values():
        assert not any(step.failed for step in run.steps), "the kill was taken for a measurement"
        assert sum(step.duration_s for step in run.steps) < 1.5 * order.budget_s, "it started over"
    assert not processes.marked(job().mark)
    assert not (struck and processes.marked(struck.mark))
    return struck and (struck.stage.rpartition(": ")[2].partition(" ")[0] or "Claimed")


def kill_test(folder, models, budget_s, span_s, rounds, seed, work="measure"):
    """Yields each kill's victim and stage. SIZEUP_STORE and SIZEUP_VLLM must be set."""
    chance = random.Random(seed)
    with open_store() as db, App(folder / "app.log").start() as app:
        try:
            for number in range(rounds):
                kind, stage = VICTIMS[number % len(VICTIMS)], None
                while stage is None:
                    sides = tuple(
                        CandidateSpec(model=m) for m in models[: chance.randint(1, len(models))]
                    )
                    order = order_for(db, work, sides, budget_s)
                    delay_s = chance.uniform(0, (span_s or budget_s / 2) * len(order.candidates))
                    stage = kill_once(db, app, order, kind, delay_s, span_s is None)
                yield kind, stage
        finally:
            for job in jobs.active_jobs(db):
                jobs.request_cancel(db, job.id)
            eventually(lambda: not jobs.active_jobs(db))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--real", action="store_true", help="strike during the search on real vLLM")
    parser.add_argument("--work", choices=["measure", "evaluate", "tune"], default="measure")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["SIZEUP_STORE"] = str(folder / "store.sqlite")
        models, budget_s, span_s = ["smollm2-135m"], 40, None
        if not options.real:
            os.environ["SIZEUP_VLLM"] = str(stand_in_engine(folder))
            habits = {"start_s": 0.3, "given": {"--max-num-seqs 1": {"slots": 1}}}
            models = [stand_in_model(folder / model, **habits) for model in ("one", "two")]
            budget_s, span_s = 2, 35 if options.work == "tune" else 3
        how = (options.rounds, options.seed, options.work)
        for kill in kill_test(folder, models, budget_s, span_s, *how):
            print("Killed the {}, at: {}. Every check held.".format(*kill), flush=True)


if __name__ == "__main__":
    main()
