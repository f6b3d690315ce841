"""The commands, as methods."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from bench.decide import leaderboard
from bench.deploy.deployment import Deployment
from bench.errors import EngineError
from bench.health.finding import Finding
from bench.hosts import Host
from bench.memory.subject import find_card, find_subject
from bench.order import Order
from bench.paths import write_file
from bench.report.evaluations import named
from bench.service import (
    comparing,
    deploying,
    erasing,
    evaluations,
    fitting,
    health,
    hosts,
    jobs,
    links,
    predicting,
    pricing,
    ranking,
    runs,
    tuning,
)
from bench.service.library import Library
from bench.service.orders import order_from, order_to_evaluate
from bench.setups import EngineSettings, Precision
from bench.sla import Sla, parse_sla
from bench.workload import Upload
from sizeup import arguments
from sizeup.evaluations import Evaluations
from sizeup.results import Comparison, Fit, Frozen, Ranking, Run, Runs
from sizeup.tunings import Tuning

File = str | os.PathLike[str]


class Progress(NamedTuple):
    job: int
    stage: str
    share_done: float
    seconds_left: float | None
    message: str


OnProgress = Callable[[Progress], object]


class Store:
    """Each method is named as its command is, and takes its options with _ for -.

    An option that a command takes once for each model is a list here. Bad input raises
    `InputError`. Nothing is printed.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._library = Library(path)
        self._library.revision()  # so that a store that cannot be used is refused at once

    @property
    def path(self) -> Path:
        return self._library.path

    def __repr__(self) -> str:
        return f"sizeup.open({str(self.path)!r})"

    def compare(
        self, *names: str | Run, title: str = "", with_answers: bool = False, **options: Any
    ) -> Comparison:
        """The verdict on two to eight candidates, from the best evidence for each.

        Args:
            names: Models, runs, their ids or labels, or hosted APIs as "api:NAME".
            with_answers: Puts a task's items, answers and classes in the link and the exports.
            options: Those of `sizeup compare`, and any assumption that `--assume` takes.

        Example:
            store.compare("mistral-7b", "gemma-2-9b", gpu="RTX 3090", peak_rps=50, price=100)
        """
        given = arguments.for_comparing(options, arguments.COMPARE)
        found = comparing.compare(self._library, _ids(names), given, title, with_answers)
        return Comparison(found.snapshot, found)

    def rank(self, by: leaderboard.Ranking = "cost", **options: Any) -> Ranking:
        """Every set-up that has a run of one workload, best first.

        Example:
            store.rank(workload="sharegpt", by="capacity", sla="ttft:p99<=1s")
        """
        given = arguments.for_comparing(options, arguments.RANK)
        return Ranking(ranking.rank_by_options(self._library, arguments.ranking(by), given))

    def measure(self, *models: str, progress: OnProgress | None = None, **options: Any) -> Runs:
        """Benchmarks up to eight models in a worker process, and waits for it.

        An interrupt cancels the job. If it fails, `EngineError` says why; finished steps are kept.

        Args:
            progress: Called about twice a second.
            options: Those of `sizeup measure`. `extra_body` may be a dict.

        Example:
            store.measure("mistral-7b", "gemma-2-9b", quick=True, progress=print)
        """
        given = arguments.checked(options, arguments.MEASURE)
        order, upload = order_from(self._library, list(map(arguments.name, models)), given)
        return self._made(self._run(order, upload, progress), order.sla if "sla" in given else None)

    def evaluate(
        self, *models: str, task: File, progress: OnProgress | None = None, **options: Any
    ) -> Evaluations:
        """Scores up to eight models' answers in a worker process, and waits for it.

        Args:
            task: A file of inputs and right answers, or a built-in task's name.
            options: Those of `sizeup evaluate`. `extra_body` and `schema` may be dicts.

        Example:
            store.evaluate("mistral-7b", "gemma-2-9b", task="tickets.csv", limit=300).differences
        """
        given = arguments.checked(options | {"task": task}, arguments.EVALUATE)
        order = order_to_evaluate(self._library, list(map(arguments.name, models)), given)
        outcome = self._run(order, Upload(), progress)
        if outcome.problem:
            raise outcome.problem
        return Evaluations(self._library, outcome.scored)

    def tune(self, model: str, progress: OnProgress | None = None, **options: Any) -> Tuning:
        """Searches for a model's best engine settings in a worker process, and waits for it.

        Args:
            options: Those of `sizeup tune`. Engine settings among them are the baseline.

        Example:
            store.tune("mistral-7b", workload="rag", budget=1800).best
        """
        lists = (*arguments.ENGINE, "engine_arg", "gpu", "keep")
        given = arguments.checked(options, arguments.TUNE, each=lists)
        order, upload = tuning.order_to_tune(self._library, [arguments.name(model)], given)
        outcome = self._run(order, upload, progress)
        if outcome.problem:
            raise outcome.problem
        (made,) = tuning.of_job(self._library, outcome.job_id)
        return Tuning(tuning.found(self._library, made, given))

    def tunings(self) -> list[Tuning]:
        """Newest first."""
        stored = tuning.stored(self._library).values()
        return [Tuning(tuning.found(self._library, one, {})) for one in stored]

    def resume(self, job: int | None = None, progress: OnProgress | None = None) -> Runs:
        """Goes on with a job that was stopped: by default the latest."""
        job_id = jobs.to_resume(self._library, job)
        jobs.start_again(self._library, job_id)
        return self._made(jobs.wait(self._library, job_id, _watcher(progress)))

    def predict(self, name: str | Run, **options: Any) -> Run:
        """Simulates a run's server, or any model's that `fit` takes, and stores the result.

        Example:
            store.predict("mistral-7b", gpu="3090", input_tokens=1000)
        """
        given = arguments.checked(options, arguments.PREDICT, each=())
        found = predicting.predict(self._library, _ids([name])[0], given)
        return Run(found.run, found.sla)

    def fit(
        self,
        model: File,
        gpu: str,
        kv_cache_dtype: str = "auto",
        **settings: Any,
    ) -> Fit:
        """Whether a model fits on a GPU, and how much KV cache is left.

        Example:
            store.fit("qwen3-14b", "RTX 3090", max_model_len=8192).fits
        """
        settings["kv_cache_dtype"] = kv_cache_dtype
        chosen = EngineSettings(**arguments.checked(settings, arguments.SERVER, each=()))
        subject = find_subject(os.fspath(model), chosen.precision)
        card = find_card(gpu)
        card.check_count(settings.get("tensor_parallel_size"))
        return Fit(fitting.fit(subject, card, chosen))

    def deploy(self, run: str | Run, format: str = "command", **options: Any) -> Deployment:
        """The file that serves a run, a label or a model, and how it differs from the run.

        Args:
            format: "command", "compose", "systemd", "kubernetes", or "alerts" for Prometheus.
            options: Those of `sizeup deploy`.

        Example:
            store.deploy("cpu-smollm2-135m", "compose", max_model_len=4096, servers=2).text
        """
        given = arguments.checked(options | {"format": format}, arguments.DEPLOY, each=())
        return deploying.deploy(self._library, _ids([run])[0], given)

    def runs(self, *run_ids: str, sla: str | None = None) -> Runs:
        """Those named, or all: your own, newest first, then the built-in ones."""
        found = self._library.load_all(run_ids or list(self._library.runs()))
        return Runs(Run(run, None if sla is None else parse_sla(sla)) for run in found)

    def import_(
        self,
        *files: File,
        model: str | None = None,
        gpu: str | None = None,
        workload: str | None = None,
        preview: bool = False,
    ) -> Runs:
        """Other tools' results and logs, bundles, or folders of them. `preview` stores nothing."""
        found = runs.import_files(
            self._library, list(map(Path, files)), model, gpu, preview, workload
        )
        scored = Evaluations(self._library, named(evaluations.scored(found.evaluations)))
        return Runs(map(Run, found.runs), found.skipped, found.causes, found.already_here, scored)

    def export(
        self,
        output: File,
        *chosen: str | Run,
        with_prompts: bool = False,
        with_locations: bool = False,
    ) -> list[str]:
        """Writes a bundle of these runs and evaluations, or all your own. Gives their ids.

        Args:
            with_prompts: Includes uploaded prompts, and tasks' items and answers.
            with_locations: Includes endpoints, folder paths and host names.
        """
        found = runs.bundle(self._library, _ids(chosen) or None, with_prompts, with_locations)
        write_file(Path(output), found.data, private=with_prompts)
        return found.run_ids + found.evaluation_ids

    def label(self, run: str | Run, text: str) -> None:
        runs.label(self._library, _ids([run])[0], text)

    def delete(self, run: str | Run, for_good: bool = False) -> list[str]:
        """Deletes a run; or an evaluation or a tuning, which are always deleted for good.

        What is deleted for good takes its prompts and items along, unless something else uses them.

        Returns:
            Sentences that say whether its text was erased, or name what still uses it.
        """
        if (name := _ids([run])[0]) in self._library.evaluations():
            return evaluations.delete(self._library, name)
        if name in tuning.stored(self._library):
            return tuning.delete(self._library, name)
        if (job_id := erasing.job_named(self._library, name)) is not None:
            return erasing.erase_job(self._library, job_id)
        return runs.delete(self._library, name, for_good)

    def restore(self, run_id: str | None = None) -> str:
        """By default the last one deleted. Gives its id."""
        return runs.restore(self._library, run_id)

    def price(
        self,
        name: str | Run | None = None,
        *,
        currency: str | None = None,
        forget: bool = False,
        **amounts: float,
    ) -> pd.DataFrame:
        """Keeps a price for every comparison to use, and gives those that are kept.

        Args:
            name: A GPU; a run, to price its model alone; "api:NAME"; or "api".
            amounts: `monthly`, `hourly` or `purchase`; or `input` and `output`, by the million.

        Example:
            store.price("RTX 3090", monthly=120)
        """
        given = arguments.checked(amounts, arguments.PRICE)
        named = None if name is None else _ids([name])[0]
        rows = pricing.price_by_options(self._library, named, given, currency, forget)
        return pd.DataFrame(rows, columns=pricing.PriceRow._fields)

    def score(
        self,
        name: str | Run | None = None,
        value: float | None = None,
        precision: Precision | None = None,
        forget: bool = False,
    ) -> dict[str, float]:
        """Keeps your quality score for a model at a precision, and gives all that are kept."""
        named = None if name is None else _ids([name])[0]
        return pricing.score_by_options(self._library, named, value, precision, forget)

    def links(self) -> list[links.Shared]:
        """Newest first. `Comparison.share` makes one."""
        return links.shared(self._library)

    def link(self, link: str) -> Frozen:
        """What a link shows, by its address or id."""
        return Frozen(links.open_link(self._library, links.id_in(link)))

    def revoke(self, link: str) -> None:
        links.revoke(self._library, links.id_in(link))

    def doctor(self) -> Sequence[Finding]:
        return health.doctor(self._library)

    def hosts(self) -> Sequence[Host]:
        """Of the Ray cluster. With none named, there are none."""
        found = hosts.survey()
        if found and found.problem:
            raise EngineError(found.problem)
        return found.hosts if found else ()

    def check_gpu(
        self, model: str | None = None, progress: OnProgress | None = None
    ) -> Sequence[Finding]:
        def run(order: Order, upload: Upload) -> jobs.Outcome:
            return self._run(order, upload, progress)

        return health.check_gpu(self._library, model, run)

    def _made(self, outcome: jobs.Outcome, sla: Sla | None = None) -> Runs:
        if outcome.problem:
            raise outcome.problem
        scored = Evaluations(self._library, outcome.scored) if outcome.scored else None
        return Runs((Run(run, sla) for run in outcome.runs), evaluations=scored)

    def _run(self, order: Order, upload: Upload, progress: OnProgress | None) -> jobs.Outcome:
        job_id = jobs.start(self._library, order, upload)
        return jobs.wait(self._library, job_id, _watcher(progress))


def _ids(names: Sequence[str | Run]) -> list[str]:
    return [name.id if isinstance(name, Run) else arguments.name(name) for name in names]


def _watcher(progress: OnProgress | None) -> jobs.Watcher | None:
    def watch(job: jobs.Job) -> None:
        if progress:
            done = 1.0 if job.state == "finished" else job.progress
            stage = job.stage if job.state == "running" else job.state.capitalize()
            progress(Progress(job.id, stage, done, job.left_s, job.message))

    return watch
