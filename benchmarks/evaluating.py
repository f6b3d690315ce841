"""What the scripts on evaluation share: the stand-in, a task of any size, and the command."""

import json
import sys

from bench.service.library import Library
from benchmarks import answer_server
from benchmarks.harness import ruler, run

STORY = "A shop counts its stock each morning, before the doors open and the vans arrive. " * 3


def server(*arguments, core=None):
    return ruler(*arguments, script=answer_server.__file__, core=core)


def write_task(path, items):
    """All different, so that none is cached. The stand-in's 42 is right for every second one."""
    with path.open("w") as file:
        for n in range(items):
            question = f"{STORY}It has {n + 42 + n % 2} pens and sells {n}. How many are left?"
            print(json.dumps({"question": question, "answer": str(42 + n % 2)}), file=file)
    return path


def evaluate(store, model, task, url, *arguments, core=None):
    """Asks in free text, since the stand-in server has no structured output."""
    command = [sys.executable, "-m", "bench", "evaluate", model, "--task", task, "--endpoint", url]
    return run([*command, *arguments, "--free-text", "--json"], core, SIZEUP_STORE=str(store))


def score_in(store, model):
    library = Library(store)
    (id_,) = (x.id for x in library.evaluations().values() if x.model == model)
    return library.score(id_)
