"""`Store`, whose methods do what the commands do."""

import os
from collections.abc import Callable, Sequence
from numbers import Real
from pathlib import Path
from typing import NamedTuple, Unpack

import pandas as pd

from bench.compare.request import CompareRequest, PriceRequest, RankBy, RankRequest
from bench.core.errors import EngineError, InputError
from bench.core.hosts import Host
from bench.core.job_order import JobOrder
from bench.core.paths import write_file
from bench.core.setups import Precision
from bench.core.sla import Sla, parse_sla
from bench.core.workload import Upload
from bench.deploy.deployment import Deployment
from bench.deploy.request import DeployRequest, Format
from bench.evaluate.report import named
from bench.evaluate.request import EvaluateRequest
from bench.health.finding import Finding
from bench.measure.request import MeasureRequest
from bench.memory.request import FitRequest
from bench.observe.request import ObserveRequest
from bench.plan.request import PlanRequest
from bench.predict.request import PredictRequest
from bench.service import (
    comparisons,
    deployments,
    erasure,
    evaluations,
    health,
    hosts,
    jobs,
    links,
    memory_fit,
    observations,
    plan_requests,
    predictions,
    pricing,
    ranking,
    runs,
    tuning,
)
from bench.service.library import Library
from bench.service.orders import order_to_evaluate, order_to_measure
from bench.tune.request import TuneRequest
from sizeup.evaluations import Evaluations
from sizeup.keywords import (
    CompareKeywords,
    DeployKeywords,
    EvaluateKeywords,
    FitKeywords,
    MeasureKeywords,
    ObserveKeywords,
    PlanKeywords,
    PredictKeywords,
    PriceKeywords,
    RankKeywords,
    TuneKeywords,
)
from sizeup.observations import Observation
from sizeup.plans import Plan
from sizeup.requests import request_from, takes_options_of
from sizeup.results import Comparison, Fit, Frozen, Ranking, Run, Runs
from sizeup.tunings import Tuning

File = str | os.PathLike[str]


class Progress(NamedTuple):
    """What a `progress` callback is told about a job."""

    job: int
    stage: str
    share_done: float
    """From 0 to 1."""
    seconds_left: float | None
    message: str


OnProgress = Callable[[Progress], object]


class Store:
    """A store of runs, prices and links. `sizeup.open()` gives one.

    Each method is named as its command is, and takes that command's options with _ for -. An option
    that a command takes once for each model is a list here. Bad input raises `InputError`, and
    nothing is printed.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._library = Library(path)
        self._library.revision()  # so that a store that cannot be used is refused at once

    @property
    def path(self) -> Path:
        """The store's SQLite file."""
        return self._library.path

    def __repr__(self) -> str:
        return f"sizeup.open({str(self.path)!r})"

    @takes_options_of(CompareRequest)
    def compare(self, *names: str | Run, **options: Unpack[CompareKeywords]) -> Comparison:
        """Returns the verdict on one to eight candidates, from the best evidence for each.

        Example:
            store.compare("mistral-7b", "gemma-2-9b", gpu="RTX 3090", peak_rps=50, price=100)

        Args:
            names: Models, runs, their ids or labels, or hosted APIs as "api:NAME".
        """
        request = request_from(CompareRequest, options, names=_names(names))
        comparison = comparisons.compare(self._library, request)
        return Comparison(comparison.snapshot, comparison)

    @takes_options_of(PlanRequest)
    def plan(self, **options: Unpack[PlanKeywords]) -> Plan:
        """Returns whether self-hosting would cost less than a hosted API, and on what.

        Example:
            store.plan(workload="rag", requests_per_day=400_000, api_spend=4000, currency="USD")
        """
        requested = plan_requests.plan(self._library, request_from(PlanRequest, options))
        return Plan(requested.snapshot, requested)

    @takes_options_of(ObserveRequest)
    def observe(self, *urls: str, **options: Unpack[ObserveKeywords]) -> Observation:
        """Returns how much room running vLLM servers have, from their metrics, and stores a run.

        Example:
            store.observe(prometheus="http://prometheus:9090", gpu="L4").full_on

        Args:
            urls: The address of each server to watch, unless `prometheus` is given.
        """
        request = request_from(ObserveRequest, options, urls=list(map(_text, urls)))
        return Observation.of(observations.observe(self._library, request))

    @takes_options_of(RankRequest)
    def rank(self, by: RankBy = "cost", **options: Unpack[RankKeywords]) -> Ranking:
        """Returns every set-up that has a run of one workload, best first.

        Example:
            store.rank(workload="sharegpt", by="capacity", sla="ttft:p99<=1s")

        Args:
            by: "cost", "capacity", or "tokens" for output tokens a second.
        """
        request = request_from(RankRequest, options, by=by)
        return Ranking(ranking.rank_workload(self._library, request))

    @takes_options_of(MeasureRequest)
    def measure(
        self, *models: str, progress: OnProgress | None = None, **options: Unpack[MeasureKeywords]
    ) -> Runs:
        """Benchmarks up to eight models in a worker process, and waits for it.

        An interrupt cancels the job. If it fails, `EngineError` says why; finished steps are kept.

        Example:
            store.measure("mistral-7b", "gemma-2-9b", quick=True, progress=print)

        Args:
            models: Catalogue names, Hugging Face ids, folders, or the names at an endpoint.
            progress: Called about twice a second.
        """
        request = request_from(MeasureRequest, options, models=list(map(_text, models)))
        order, upload = order_to_measure(self._library, request)
        outcome = self._run(order, upload, progress)
        return self._runs_of(outcome, None if request.sla is None else order.sla)

    @takes_options_of(EvaluateRequest)
    def evaluate(
        self,
        *models: str,
        task: File,
        progress: OnProgress | None = None,
        **options: Unpack[EvaluateKeywords],
    ) -> Evaluations:
        """Scores up to eight models' answers in a worker process, and waits for it.

        Example:
            store.evaluate("mistral-7b", "gemma-2-9b", task="tickets.csv", limit=300).differences

        Args:
            models: Catalogue names, Hugging Face ids, folders, or the names at an endpoint.
            task: A file of inputs and right answers, or a built-in task's name.
            progress: Called about twice a second.
        """
        keywords = {**options, "task": task}
        request = request_from(EvaluateRequest, keywords, models=list(map(_text, models)))
        outcome = self._run(order_to_evaluate(self._library, request), Upload(), progress)
        if outcome.problem:
            raise outcome.problem
        return Evaluations(self._library, outcome.scored)

    @takes_options_of(TuneRequest)
    def tune(
        self, model: str, progress: OnProgress | None = None, **options: Unpack[TuneKeywords]
    ) -> Tuning:
        """Searches for a model's best engine settings in a worker process, and waits for it.

        Any engine settings that you give are the baseline.

        Example:
            store.tune("mistral-7b", workload="rag", budget=1800).best

        Args:
            model: A catalogue name, a Hugging Face id or a folder.
            progress: Called about twice a second.
        """
        request = request_from(TuneRequest, options, models=_text(model))
        order, upload = tuning.order_to_tune(self._library, request)
        outcome = self._run(order, upload, progress)
        if outcome.problem:
            raise outcome.problem
        (made,) = tuning.of_job(self._library, outcome.job_id)
        return Tuning(tuning.result_of(self._library, made, request.saving))

    def tunings(self) -> list[Tuning]:
        """Returns the stored tunings, newest first."""
        stored = tuning.stored(self._library).values()
        return [Tuning(tuning.result_of(self._library, each)) for each in stored]

    def resume(self, job: int | None = None, progress: OnProgress | None = None) -> Runs:
        """Goes on with a job that was stopped: by default the latest."""
        job_id = jobs.to_resume(self._library, job)
        jobs.start_again(self._library, job_id)
        return self._runs_of(jobs.wait(self._library, job_id, _watcher(progress)))

    @takes_options_of(PredictRequest)
    def predict(self, name: str | Run, **options: Unpack[PredictKeywords]) -> Run:
        """Simulates a run's server or a model's, and stores the result as a predicted run.

        Example:
            store.predict("mistral-7b", gpu="3090", input_tokens=1000)

        Args:
            name: A run or its id, or with `gpu` any model that `fit` takes.
        """
        request = request_from(PredictRequest, options, run=_name(name))
        predicted = predictions.predict(self._library, request)
        return Run(predicted.run, predicted.sla, predicted.fleet)

    @takes_options_of(FitRequest)
    def fit(self, model: File, gpu: str | int | None = None, **options: Unpack[FitKeywords]) -> Fit:
        """Works out whether a model fits on a GPU, and how much KV cache is left.

        Example:
            store.fit("qwen3-14b", "RTX 3090", max_model_len=8192).fits

        Args:
            model: A catalogue name, a Hugging Face id, a folder or a config.json.
            gpu: A GPU's name, or its usable memory, such as "16GiB". By default, your own card.
        """
        request = request_from(FitRequest, {**options, "gpu": gpu}, model=os.fspath(model))
        return Fit(memory_fit.fit_named(self._library, request))

    @takes_options_of(DeployRequest)
    def deploy(
        self, run: str | Run, format: Format = "command", **options: Unpack[DeployKeywords]
    ) -> Deployment:
        """Returns the file that serves a run, and how it differs from what was measured.

        Example:
            store.deploy("cpu-smollm2-135m", "compose", max_model_len=4096, servers=2).text

        Args:
            run: A run, its id or label, or a model.
            format: "command", "compose", "systemd", "kubernetes", or "alerts" for Prometheus.
        """
        request = request_from(DeployRequest, options, run=_name(run), format=format)
        return deployments.deploy(self._library, request)

    def runs(self, *run_ids: str, sla: str | None = None) -> Runs:
        """Returns the runs named, or all: your own, newest first, then the built-in ones.

        Args:
            sla: The one to give each run's capacity at. By default, the one it searched for.
        """
        stored = self._library.load_all(run_ids or list(self._library.runs()))
        return Runs(Run(run, None if sla is None else parse_sla(sla)) for run in stored)

    def import_(
        self,
        *files: File,
        model: str | None = None,
        gpu: str | None = None,
        workload: str | None = None,
        precision: Precision | None = None,
        preview: bool = False,
    ) -> Runs:
        """Brings in other tools' results and logs, bundles, or folders of them.

        Args:
            model: The model, where the files do not name it.
            gpu: The GPU, likewise.
            workload: The workload that they ran: a built-in or stored one, or a new name.
            precision: The precision of the weights that were tested.
            preview: Returns what was understood, and stores nothing.
        """
        paths = list(map(Path, files))
        read = runs.import_files(self._library, paths, model, gpu, preview, workload, precision)
        scored = Evaluations(self._library, named(evaluations.scored(read.evaluations)))
        return Runs(map(Run, read.runs), read.skipped, read.causes, read.already_here, scored)

    def export(
        self,
        output: File,
        *chosen: str | Run,
        with_prompts: bool = False,
        with_locations: bool = False,
    ) -> list[str]:
        """Writes a bundle of these runs and evaluations, or all your own. Returns their ids.

        Args:
            with_prompts: Includes uploaded prompts, and tasks' items and answers.
            with_locations: Includes endpoints, folder paths and host names.
        """
        bundle = runs.bundle(self._library, _names(chosen) or None, with_prompts, with_locations)
        write_file(Path(output), bundle.data, private=with_prompts)
        return bundle.run_ids + bundle.evaluation_ids

    def label(self, run: str | Run, text: str) -> None:
        """Puts your own words on a run. `compare` and `deploy` can then name it by them."""
        runs.label(self._library, _name(run), text)

    def delete(self, run: str | Run, for_good: bool = False) -> list[str]:
        """Deletes a run; or an evaluation or a tuning, which are always deleted for good.

        What is deleted for good takes its prompts and items along, unless something else uses them.

        Returns:
            Sentences that say whether its text was erased, or name what still uses it.
        """
        if (name := _name(run)) in self._library.evaluations():
            return evaluations.delete(self._library, name)
        if name in tuning.stored(self._library):
            return tuning.delete(self._library, name)
        if (job_id := erasure.job_named(self._library, name)) is not None:
            return erasure.erase_job(self._library, job_id)
        return runs.delete(self._library, name, for_good)

    def restore(self, run_id: str | None = None) -> str:
        """Brings back a deleted run, by default the last one deleted. Returns its id."""
        return runs.restore(self._library, run_id)

    @takes_options_of(PriceRequest)
    def price(
        self, name: str | Run | None = None, **options: Unpack[PriceKeywords]
    ) -> pd.DataFrame:
        """Keeps a price for every comparison to use, and returns those that are kept.

        Example:
            store.price("RTX 3090", monthly=120)

        Args:
            name: A GPU; a run, to price its model alone; "api:NAME"; or "api".
        """
        request = request_from(PriceRequest, options, name=None if name is None else _name(name))
        rows = pricing.change_prices(self._library, request)
        return pd.DataFrame(rows, columns=pricing.PriceRow._fields)

    def score(
        self,
        name: str | Run | None = None,
        value: float | None = None,
        precision: Precision | None = None,
        forget: bool = False,
    ) -> dict[str, float]:
        """Keeps your quality score for a model, and returns all that are kept.

        Args:
            name: A model, or one of its runs. Without it, nothing is changed.
            value: On any scale; higher is better.
            precision: The one that the score is for. By default, the model's usual one.
            forget: Forgets the score instead.
        """
        model = None if name is None else _name(name)
        if isinstance(value, bool) or not isinstance(value, Real | None):
            raise InputError(f"{value!r} is not a value for a score. Give a number.")
        score = None if value is None else float(value)  # SQLite stores NumPy's numbers as bytes
        return pricing.change_scores(self._library, model, score, precision, forget)

    def links(self) -> list[links.SharedLink]:
        """Returns the share links, newest first. `Comparison.share` makes one."""
        return links.list_shared(self._library)

    def link(self, link: str) -> Frozen:
        """Returns the decision that a link shows, by its address or id."""
        return Frozen(links.open_link(self._library, links.id_in(link)))

    def revoke(self, link: str) -> None:
        """Revokes a link for good, by its address or id."""
        links.revoke(self._library, links.id_in(link))

    def doctor(self) -> Sequence[Finding]:
        """Checks the GPU, driver, engine, Hugging Face token, disk and store."""
        return health.doctor(self._library)

    def hosts(self) -> Sequence[Host]:
        """Returns the Ray cluster's hosts, or none if no cluster is named."""
        cluster = hosts.survey()
        if cluster and cluster.problem:
            raise EngineError(cluster.problem)
        return cluster.hosts if cluster else ()

    def check_gpu(
        self, model: str | None = None, progress: OnProgress | None = None
    ) -> Sequence[Finding]:
        """Tries the whole GPU path with a short benchmark, by default of a small INT4 model."""

        def run(order: JobOrder, upload: Upload) -> jobs.JobOutcome:
            return self._run(order, upload, progress)

        return health.check_gpu(self._library, model, run)

    def _runs_of(self, outcome: jobs.JobOutcome, sla: Sla | None = None) -> Runs:
        if outcome.problem:
            raise outcome.problem
        scored = Evaluations(self._library, outcome.scored) if outcome.scored else None
        return Runs((Run(run, sla) for run in outcome.runs), evaluations=scored)

    def _run(self, order: JobOrder, upload: Upload, progress: OnProgress | None) -> jobs.JobOutcome:
        job_id = jobs.start(self._library, order, upload)
        return jobs.wait(self._library, job_id, _watcher(progress))


def _names(runs: Sequence[str | Run]) -> list[str]:
    return [_name(run) for run in runs]


def _name(run: str | Run) -> str:
    return run.id if isinstance(run, Run) else _text(run)


def _text(name: object) -> str:
    if not isinstance(name, str):
        raise InputError(f"Name each one by itself, as text or a run, and not as {name!r:.60}.")
    return name


def _watcher(progress: OnProgress | None) -> jobs.Watcher | None:
    def watch(job: jobs.Job) -> None:
        if progress:
            done = 1.0 if job.state == "finished" else job.progress
            stage = job.stage if job.state == "running" else job.state.capitalize()
            progress(Progress(job.id, stage, done, job.left_s, job.message))

    return watch
