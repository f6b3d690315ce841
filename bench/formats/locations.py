"""Removes endpoints, folder paths, hosts and key variables from what leaves the store."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from msgspec.structs import asdict, replace

from bench.core.endpoint_access import EndpointAccess
from bench.core.evaluation import EvaluationWithAnswers, MarkedReply
from bench.core.run import Run
from bench.core.setups import EngineSettings, Setup
from bench.core.step import Step
from bench.core.task import Judge
from bench.core.tuning import Trial, Tuning
from bench.core.workload import Workload
from bench.formats import aliases

HIDDEN = "[hidden]"
_URL = re.compile(r"\b[a-z][a-z0-9+]*://[^\s\"'`<>]*[^\s\"'`<>.,:;)]")
_IP_ADDRESS = re.compile(r"(?<![\w.])\d{1,3}(\.\d{1,3}){3}(:\d+)?(?!\.?\w)")
_PATH_START = r"(?<![^\s\"'`=(\[,:])(?:~?/|\.\.?/|[A-Za-z]:\\)"
# In a sentence, /metrics and /v1/models are routes.
_PATH_IN_SENTENCE = re.compile(rf"{_PATH_START}(?!v1/)[^\s\"'`/\\]+[/\\][^\s\"'`]*[^\s\"'`.,:;)]")
_PATH_IN_ARGUMENT = re.compile(rf"{_PATH_START}[^\"',]+")


def is_path(name: str) -> bool:
    """Returns whether a model's name is a path. A hub id, which has one slash, is not."""
    return not aliases.has_path(name) and bool(re.match(r"[/~.]|.*\\|\S*/\S*/", name))


def short_name(name: str, depth: int = 1) -> str:
    """Returns the last `depth` parts of a path, or the hub id for a path in the hub's cache.

    A name that is not a path is returned as it is.
    """
    if cached := re.search(r"models--([^/\\]+)--([^/\\]+)", name):  # in the hub's cache
        return "/".join(cached.groups())
    return "/".join(re.findall(r"[^/\\]+", name)[-depth:]) if is_path(name) else name


@dataclass(frozen=True)
class Scrubber:
    """Copies runs, evaluations and tunings with their endpoints, paths and hosts replaced.

    Each of its three functions returns the replacement for one kind of place.
    """

    for_endpoint: Callable[[str, str], str]
    """It is given the URL and the model that is served there."""
    for_path: Callable[[str], str]
    for_host: Callable[[str], str]

    def run(self, run: Run) -> Run:
        known = names_in(run.model, run.setup)
        known += filter(None, (run.api_key_env, *(step.host for step in run.steps)))
        return replace(
            run,
            model=self.name(run.model),
            setup=self.setup(run.setup, run.model),
            workload=self.workload(run.workload),
            steps=tuple(self._step(step, known) for step in run.steps),
            api_key_env=None,
            access=EndpointAccess(),
            credit=self._credit(run),
            warnings=self._sentences(run.warnings, known),
            label=self.sentence(run.label, known),
        )

    def evaluation(self, answered: EvaluationWithAnswers) -> EvaluationWithAnswers:
        """Scrubs an evaluation. Its items and answers are the user's own text, and are kept."""
        evaluation, task = answered.evaluation, answered.evaluation.task
        known = names_in(evaluation.model, evaluation.setup)
        if judge := task.scoring.judge:
            known += names_in(judge.model, Setup(endpoint=judge.endpoint))
            known += filter(None, [judge.api_key_env])
            judge = Judge(self.name(judge.model), self.for_endpoint(judge.endpoint, ""))
            # The key covers the judge's address, and marks pair only under the same key.
            task = replace(task, scoring=replace(task.scoring, judge=judge), stated_key=task.key)
        evaluation = replace(
            evaluation,
            model=self.name(evaluation.model),
            setup=self.setup(evaluation.setup, evaluation.model),
            task=replace(task, notes=self._sentences(task.notes, ())),
            answered_by="",  # a server may name its model by a path
            warnings=self._sentences(evaluation.warnings, known),
        )
        answers = tuple(self._answer(answer, known) for answer in answered.answers)
        return replace(answered, evaluation=evaluation, answers=answers)

    def tuning(self, tuning: Tuning, runs: Iterable[Run]) -> Tuning:
        """Scrubs a tuning. `runs` are its runs, which know the hosts that its notes may name."""
        known = names_in(tuning.model, Setup())
        known += (name for run in runs for name in names_in(run.model, run.setup))

        def scrubbed(trial: Trial) -> Trial:
            return replace(
                trial,
                settings=self._settings(trial.settings),
                failure=trial.failure and self.sentence(trial.failure, known),
                lost_accuracy=trial.lost_accuracy and self.sentence(trial.lost_accuracy, known),
            )

        return replace(
            tuning,
            model=self.name(tuning.model),
            workload=self.workload(tuning.workload),
            trials=tuple(map(scrubbed, tuning.trials)),
            checks=tuple(map(scrubbed, tuning.checks)),
            notes=self._sentences(tuning.notes, known),
        )

    def name(self, name: str) -> str:
        """Replaces the name of a model or a checkpoint, if it is a path."""
        return self.for_path(name) if is_path(name) else name

    def sentence(self, text: str, known: Iterable[str] = ()) -> str:
        """Hides any URL, IP address or path, and the `known` names, which no pattern would find."""
        text = _URL.sub(HIDDEN, text)
        for name in sorted(set(known), key=len, reverse=True):
            if name in text:
                whole_word = rf"(?<![\w.-]){re.escape(name)}(?![\w-])([/\\]\S*\w)?"
                text = re.sub(whole_word, HIDDEN, text)
        return _IP_ADDRESS.sub(HIDDEN, _PATH_IN_SENTENCE.sub(HIDDEN, text))

    def _sentences(self, texts: Iterable[str], known: Iterable[str]) -> tuple[str, ...]:
        return tuple(self.sentence(text, known) for text in texts)

    def _credit(self, run: Run) -> str | None:
        """Scrubs a run's credit, except a built-in or reported one, whose source is public."""
        if run.credit is None or run.built_in or run.source == "reported":
            return run.credit
        return self.sentence(run.credit, names_in(run.model, Setup()))

    def argument(self, word: str) -> str:
        """Replaces any URL or path in one of the engine's arguments."""
        word = _URL.sub(lambda match: self.for_endpoint(match[0], ""), word)
        return _PATH_IN_ARGUMENT.sub(lambda match: self.for_path(match[0]), word)

    def _settings(self, settings: EngineSettings) -> EngineSettings:
        return replace(settings, engine_args=tuple(map(self.argument, settings.engine_args)))

    def setup(self, setup: Setup, model: str) -> Setup:
        """Scrubs a set-up. Environment variables that hold a URL or a path are dropped."""
        # Whichever other field holds a path becomes unknown.
        fields = asdict(setup).items()
        paths = [key for key, value in fields if isinstance(value, str) and value.startswith("/")]
        checkpoint = setup.checkpoint and self.name(setup.checkpoint)
        variables = setup.environment
        command = (
            checkpoint if checkpoint and word == setup.checkpoint else self.argument(word)
            for word in setup.command
        )
        served = setup.served_name or model
        return replace(
            replace(setup, **dict.fromkeys(paths)),
            checkpoint=checkpoint,
            settings=self._settings(setup.settings),
            variant=setup.variant and self.argument(setup.variant),
            command=tuple(command),
            endpoint=setup.endpoint and self.for_endpoint(setup.endpoint, served),
            served_name=setup.served_name and self.name(setup.served_name),
            host=setup.host and self.for_host(setup.host),
            environment=variables and tuple(x for x in variables if self.argument(x) == x),
        )

    def workload(self, workload: Workload) -> Workload:
        """Scrubs a workload, which another tool may have named by the path of a data set."""
        name, title = self.argument(workload.name), self.argument(workload.title)
        notes = self._sentences(workload.file_notes, ())
        return replace(workload, name=name, title=title, file_notes=notes)

    def _step(self, step: Step, known: list[str]) -> Step:
        if not (step.host or step.warnings or step.invalid_reason):
            return step
        return replace(
            step,
            host=step.host and self.for_host(step.host),
            warnings=self._sentences(step.warnings, known),
            invalid_reason=step.invalid_reason and self.sentence(step.invalid_reason, known),
        )

    def _answer(self, answer: MarkedReply, known: list[str]) -> MarkedReply:
        if answer.mark.outcome != "failed":
            return answer
        reply = replace(answer.reply, error=self.sentence(answer.reply.error, known))
        mark = replace(answer.mark, read_as=self.sentence(answer.mark.read_as, known))
        return MarkedReply(answer.number, reply, mark)


def names_in(model: str, setup: Setup) -> list[str]:
    """Returns the paths and host names of a set-up, as a message might quote them."""
    names = [
        name for name in (model, setup.checkpoint, setup.served_name) if name and is_path(name)
    ]
    names += filter(None, [setup.host])
    if (url := setup.endpoint) and " " not in url:  # or it has been replaced already
        with suppress(ValueError):
            parts = urlsplit(url if "://" in url else f"//{url}")
            names += filter(None, (parts.netloc, parts.hostname))
    return names
