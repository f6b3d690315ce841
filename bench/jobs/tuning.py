"""Tunes one candidate of a job, going on from whatever trials it already has."""

import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from dataclasses import replace as with_fields
from datetime import UTC, datetime

from msgspec.structs import replace
from sqlite_utils import Database

from bench.core.candidate import CandidateSpec
from bench.core.errors import EngineError, InputError
from bench.core.evaluation import Score, score_of
from bench.core.run import Run, run_id
from bench.core.setups import EngineSettings
from bench.core.task import Item
from bench.core.tuning import (
    CHECK_ORDER,
    MOST_TRIALS,
    SEQUENCES,
    TOKENS,
    TUNABLE,
    Trial,
    Tuning,
    TuningRole,
    trial_places,
)
from bench.jobs.engine_runner import EngineRunner
from bench.jobs.evaluating import evaluate_candidate
from bench.jobs.measuring import measure_candidate, with_restarts
from bench.measure.address import Credentials
from bench.measure.preflight import Launch
from bench.measure.server import JobContext
from bench.stats.capacity import capacity
from bench.store import analyses, evaluations, runs, tunings
from bench.store.jobs import Job
from bench.store.transaction import writing
from bench.store.uploads import load_upload
from bench.tune import findings, schedule
from bench.tune.space import changes_answers, space_for
from bench.tune.trial_search import Proposal, TrialSearch, TriedSettings

CHECKS = {"baseline": "The baseline, afresh.", "best": "The best trial, afresh."}


@dataclass
class Tuner:
    """Makes the engine starts of one tuning, and saves it after each.

    The choices are made by `bench.tune`, from the trials so far.
    """

    db: Database
    job: Job
    index: int
    launch: Launch
    """How the baseline is started."""
    prepare: Callable[[CandidateSpec], Launch]
    runner: EngineRunner
    context: JobContext
    items: Sequence[Item] = ()
    judge_key: Credentials | None = None
    warnings: tuple[str, ...] = ()

    def tune(self) -> None:
        """Runs the trials and then the check, and saves the result."""
        self.tuning = tunings.tunings_of_job(self.db, self.job.id).get(self.index) or self._begin()
        self.since = time.monotonic()
        self._require_evidence()
        self._withdraw_older_trials()
        search = self._search()
        defaults = search.space.default
        self.tuning = replace(
            self.tuning, defaults={TOKENS: defaults.tokens, SEQUENCES: defaults.sequences}
        )
        while self.tuning.challenger is None:
            self._next_trial(search)
            self._require_evidence()
        self._keep_the_check_on_one_host()
        while not findings.is_checked(self.tuning):
            self._next_check()
            self._require_evidence()
        self._conclude(search)

    def _begin(self) -> Tuning:
        order, model = self.job.order, self.launch.model
        assert order.tunes is not None
        tuning = Tuning(
            id=run_id(model, f"tuning-{secrets.token_hex(3)}"),
            model=model,
            workload=order.workload,
            sla=order.sla,
            budget_s=order.budget_s,
            scope=order.tunes,
            created_at=datetime.now(UTC),
        )
        tunings.add_tuning(self.db, tuning, self.job.id, self.index)
        return tuning

    def _require_evidence(self) -> None:
        """Refuses to go on without a deleted trial, which would pass for settings that failed."""
        if reason := tunings.why_not_resumable(self.db, self.tuning):
            raise InputError(reason)

    def _withdraw_older_trials(self) -> None:
        """Frees places that hold restored trials of a tuning which was deleted from this job."""
        for place in runs.runs_of_job(self.db, self.job.id):
            run = self._run_at(place) if place in trial_places(self.index) else None
            if run and run.part_of and run.part_of.tuning != self.tuning.id:
                runs.withdraw_run(self.db, self.job.id, place)

    def _search(self) -> TrialSearch:
        tuning, launch = self.tuning, self.launch
        baseline = tuning.trials[0].settings if tuning.trials else launch.setup.settings
        setup = replace(launch.setup, settings=baseline)
        narrow, share = self.runner.tuning_options(launch)
        narrow = narrow if tuning.scope.may_change_answers else None
        space = space_for(setup, tuning.workload, tuning.scope.keeps, narrow, share)
        trace = load_upload(self.db, tuning.workload).trace
        return TrialSearch(space, tuning.sla, list(map(self._tried, tuning.trials)), trace)

    def _tried(self, trial: Trial) -> TriedSettings:
        usable = trial.run and not trial.lost_accuracy
        return TriedSettings(trial.settings, self._load(trial.run) if usable else None)

    def _next_trial(self, search: TrialSearch) -> None:
        """Makes one more trial, or else ends the search by choosing the challenger."""
        tuning = self.tuning
        number, proposal = len(tuning.trials), search.next_trial()
        if proposal and schedule.has_time_for_a_trial(tuning):
            trial = self._start(proposal, f"Trial {number + 1}", number, schedule.trial_s(tuning))
            self._save(trials=(*tuning.trials, trial))
            search.tried.append(self._tried(trial))
        elif (best := search.best()) is None:
            self._save(trials=())  # so that a resumed job tries again
            raise EngineError(
                f"No settings gave a run. {tuning.trials[0].failure} The log is {self.context.log}."
            )
        else:
            self._save(challenger=best, was_cut_short=proposal is not None)

    def _keep_the_check_on_one_host(self) -> None:
        """Restarts a check that has moved host, as the hosts' difference would pass for a gain."""
        first = trial_places(self.index)[MOST_TRIALS]
        places = range(first, first + len(CHECK_ORDER))
        hosts = {run.setup.host for run in map(self._run_at, places) if run}
        if hosts - {self.launch.setup.host}:
            with writing(self.db):
                for place in places:
                    runs.withdraw_run(self.db, self.job.id, place)
                self._save(checks=())

    def _next_check(self) -> None:
        """Makes the next start of the check."""
        tuning = self.tuning
        done, order = len(tuning.checks), tuning.check_order
        trial = tuning.trials[(tuning.challenger or 0) if order[done] == "best" else 0]
        proposal = Proposal(trial.settings, CHECKS[order[done]])
        label, seconds = f"Check {done + 1} of {len(order)}", int(schedule.check_s(tuning) or 0)
        check = self._start(proposal, label, MOST_TRIALS + done, seconds)
        if check.failure and (order[done] == "baseline" or len(order) == 1):
            raise EngineError(f"Settings that had worked now gave no run. {check.failure}")
        self._save(checks=(*tuning.checks, check))

    def _start(self, proposal: Proposal, label: str, number: int, seconds: float) -> Trial:
        """Starts the engine with the proposed settings, and measures it for `seconds`.

        `number` is the index among the candidate's `trial_places`. Settings that fail give a trial
        with a `failure`, though an engine that dies for no clear cause is first restarted.
        """
        db, tuning, baseline_spec = self.db, self.tuning, self.job.order.candidates[self.index]
        place, is_check = trial_places(self.index)[number], number >= MOST_TRIALS
        tried = {name: getattr(proposal.settings, name) for name in TUNABLE}
        spec = replace(baseline_spec, settings=replace(baseline_spec.settings, **tried))
        # The check's requests are new, and the same for the two sides of each of its halves.
        seed = self.job.order.seed
        if is_check:
            seed += 1 + (number - MOST_TRIALS) // 2
        order = replace(self.job.order, candidates=(spec,), budget_s=seconds, seed=seed % 2**32)
        job, context = with_fields(self.job, order=order), self._context(label)
        trial, earlier_s = (
            Trial(settings=proposal.settings, why=proposal.why),
            self._measured_seconds(place),
        )
        runner, items, asking_s = self.runner, self.items, 0.0

        def attempt() -> None:
            nonlocal asking_s
            launch, run = self.prepare(spec), self._run_at(place)
            try:
                if not (run and run.state == "finished"):
                    filed = (place, TuningRole(tuning.id, "trial", tuning.budget_s))
                    measure_candidate(db, job, 0, launch, context, self.warnings, runner, filed)
                if order.task and not is_check and self._needs_marks(proposal.settings):
                    began, marked = time.monotonic(), self._evaluation_place(number)
                    evaluate_candidate(
                        db, job, marked, items, launch, runner, context, self.judge_key
                    )
                    asking_s = time.monotonic() - began
            finally:
                runner.stop()

        started_at = time.monotonic()
        try:
            with_restarts(attempt)
            trial = self._with_result(trial, place, number)
        except (EngineError, InputError) as error:
            runs.withdraw_run(db, self.job.id, place)
            trial = replace(trial, failure=str(error))
        began, self.since = self.since, time.monotonic()
        start_s = self.since - started_at - (self._measured_seconds(place) - earlier_s) - asking_s
        return replace(trial, seconds=self.since - began + earlier_s, start_s=max(0.0, start_s))

    def _evaluation_place(self, number: int) -> int:
        """Returns where a trial's evaluation is filed. The baseline's is the candidate's own."""
        return self.index if number == 0 else trial_places(self.index)[number]

    def _needs_marks(self, settings: EngineSettings) -> bool:
        """Tells whether a trial must answer the task: the baseline, or one that may differ."""
        trials = self.tuning.trials
        return not trials or changes_answers(trials[0].settings, settings)

    def _with_result(self, trial: Trial, place: int, number: int) -> Trial:
        """Adds a start's run, capacity and any loss of accuracy to its trial."""
        if (run := self._run_at(place)) is None:
            raise EngineError("Its time was too short for one step.")
        measured = capacity(self._load(run.id), self.tuning.sla)
        rps = 0.0 if measured.kind == "missed" else measured.value
        before, after = self._score_at(self.index), None
        # An evaluation at any other trial's place is left from a tuning that was deleted.
        if number < MOST_TRIALS and self._needs_marks(trial.settings):
            after = self._score_at(self._evaluation_place(number))
        lost = None
        if after and number > 0:
            lost = findings.lost_accuracy(before, after, self.tuning.scope)
        evaluation = after.evaluation if after else None
        return replace(
            trial, run=run.id, capacity_rps=rps, evaluation=evaluation, lost_accuracy=lost
        )

    def _conclude(self, search: TrialSearch) -> None:
        """Saves the result, with one run each for the baseline and the choice."""
        tuning, chosen = self.tuning, self.tuning.trials[self.tuning.challenger or 0]
        before = self._score_at(self.index)
        after = self._load_score(chosen.evaluation) if chosen.evaluation else None
        finished, new_runs = findings.conclude(tuning, search, self._load, before, after)
        with writing(self.db):
            for run in new_runs:
                if run.id == finished.best:
                    runs.add_run(self.db, run, self.job.id, self.index)
                else:
                    runs.add_run(self.db, run)
            tunings.save_tuning(self.db, finished)
        for run in new_runs:
            analyses.analyse(self.db, run.id)

    def _context(self, label: str) -> JobContext:
        """Returns surroundings that report progress under `label`, against the whole budget."""
        budget_s = self.tuning.budget_s

        def report(stage: str, _share: float, _left_s: float) -> None:
            spent_s = min(budget_s, self.tuning.spent_s + time.monotonic() - self.since)
            self.context.report(f"{label}: {stage}", spent_s / budget_s, budget_s - spent_s)

        return with_fields(self.context, report=report)

    def _save(self, **changes: object) -> None:
        self.tuning = replace(self.tuning, **changes)
        tunings.save_tuning(self.db, self.tuning)

    def _load(self, name: str | None) -> Run:
        return runs.load_run(self.db, name or "")

    def _run_at(self, place: int) -> Run | None:
        name = runs.runs_of_job(self.db, self.job.id).get(place)
        return runs.load_run(self.db, name, requests=False) if name else None

    def _measured_seconds(self, place: int) -> float:
        run = self._run_at(place)
        return sum(step.duration_s or 0 for step in run.steps) if run else 0.0

    def _score_at(self, place: int) -> Score | None:
        name = evaluations.evaluations_of_job(self.db, self.job.id).get(place)
        return self._load_score(name) if name else None

    def _load_score(self, name: str) -> Score:
        return score_of(evaluations.load_with_answers(self.db, name))
