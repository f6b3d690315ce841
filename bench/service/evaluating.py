"""Which evaluation speaks for a candidate, and the order that makes one."""

from collections.abc import Sequence

from msgspec.structs import replace

from bench import catalogue, thinking
from bench.errors import InputError
from bench.evaluate.marker import Marker
from bench.evaluate.requests import Requests, answerer, digest
from bench.evaluation import Evaluation
from bench.order import Order, Side
from bench.service.library import Library
from bench.setups import Setup
from bench.store import evaluations
from bench.store.transaction import writing
from bench.task import Item, Task
from bench.time_limits import ANSWER_TIMEOUT_S
from bench.workload import MIN_INPUT_TOKENS, Workload


def keep_task(library: Library, task: Task, items: Sequence[Item]) -> None:
    """An order holds only the digest of its items, so this comes before its job starts."""
    with library.open() as db:
        if not evaluations.has_items(db, task.digest):
            evaluations.save_items(db, items)


def order_for(sides: Sequence[Side], task: Task) -> Order:
    """With no benchmark. Its workload only names the task, and is never sent."""
    if task.scoring.scorer == "imported":
        raise InputError(f"{task.name} was marked by another tool, so Sizeup cannot ask it.")
    workload = Workload(
        name=task.name,
        input_tokens=MIN_INPUT_TOKENS,
        output_tokens=1,
        force_length=False,
        extra_body=task.extra_body,
    )
    for side in sides:
        thinking.check(side.model, side.settings, workload)
    return Order(
        sides=tuple(sides),
        workload=workload,
        seed=task.seed,
        task=task,
        benchmarks=False,
        timeout_s=ANSWER_TIMEOUT_S,
    )


def evaluation_for(library: Library, model: str, setup: Setup, task: Task) -> Evaluation | None:
    """The newest finished one with at least the task's items, or else one from kept answers."""
    own = [one for one in library.evaluations().values() if speaks_for(one, model, setup)]
    done = (one for one in own if one.state == "finished" and _covers(one.task, task))
    if found := next(done, None):
        return found
    source = next((one for one in own if one.source == "measured" and not one.built_in), None)
    if source is None or source.state == "running" or task.scoring.scorer == "imported":
        return None
    key = ("from kept answers", source.id, task, library.revision())
    return library.remember(key, lambda: _from_kept(library, source, task))


def identity(model: str, setup: Setup, task: Task) -> str:
    """A digest that is the same for evaluations whose answers and marks would be."""
    return digest(model, answerer(setup), thinking.spelt_out(model, setup).thinking, task.key)


def _from_kept(library: Library, source: Evaluation, task: Task) -> Evaluation | None:
    if not (items := library.items(task.digest)):
        return None
    from bench.jobs.evaluating import kept_in, new_evaluation  # slow to import

    requests, answers = Requests(task, items, source.model, source.setup), []
    with library.open() as db:
        if evaluations.was_deleted(db, identity(source.model, source.setup, task)):
            return None  # only an order from the user makes it again
        marker = Marker(task.scoring, kept_in(db))
        for item in requests.items:
            if (
                marker.waiting
                or (reply := marker.kept.reply(asked := requests.digest(item))) is None
            ):
                return None
            answers.append(marker.mark(item, asked, reply))
        if marker.waiting:
            return None
        made = new_evaluation(source.model, source.setup, task)
        made = replace(made, state="finished", warnings=source.warnings)
        with writing(db):
            evaluations.save_evaluation(db, made)
            evaluations.add_answers(db, made.id, answers)
    return made


def _covers(had: Task, wanted: Task) -> bool:
    same_sample = had.seed == wanted.seed and had.count >= wanted.count
    return had.key == wanted.key and (same_sample or had.count == had.size)


def speaks_for(evaluation: Evaluation, model: str, setup: Setup) -> bool:
    """A score belongs to a model under the settings that decide its answers, whatever the card."""
    had = evaluation.setup
    if evaluation.model not in (model, catalogue.display_name(model)):
        return False
    modes = {thinking.spelt_out(evaluation.model, one).thinking for one in (had, setup)}
    if had.endpoint != setup.endpoint or len(modes) > 1:
        return False
    # A revision shows that Sizeup loaded the files itself, so that they are known exactly.
    exact = (had.revision and setup.revision) or had.endpoint
    if exact and not evaluation.built_in:
        pairs = ((had.checkpoint, setup.checkpoint), (had.revision, setup.revision))
        if any(one and two and one != two for one, two in pairs):
            return False
    changes = [one.settings.changing_answers() for one in (had, setup)]
    # Of an endpoint, what was not stated is unknown.
    if changes[0] != changes[1] and (all(changes) or not had.endpoint):
        return False
    ours, theirs = had.settings.precision, setup.settings.precision
    if had.endpoint:
        return ours is None or theirs is None or ours == theirs
    if theirs is None and catalogue.find_model(model):
        theirs = catalogue.choose_checkpoint(model, None)[1]
    return (ours or "16-bit") == (theirs or "16-bit")
