import pytest
from msgspec.structs import replace

from bench.core import catalogue
from bench.core.evaluation import Evaluation, EvaluationWithAnswers, Mark, MarkedReply, Reply
from bench.core.option_groups import TaskOptions
from bench.core.setups import Setup
from bench.formats.tasks import read_task
from bench.service import saved_inputs, task_choice, tasks
from bench.service.library import Library
from bench.store import evaluations, runs
from bench.store.uploads import save_upload
from tests.helpers import on_workload, searched
from tests.page_tester import PageTester

MINE = "Say which kind it is."
TOKENS = "Token limit for answers"
SETUP = Setup(gpu="RTX 3090", endpoint="http://127.0.0.1:9/v1")


def tickets(header="text,label,team", last="even"):
    rows = [f"ticket {n},{'odd' if n % 2 else 'even'},{'ab'[n % 2]}" for n in range(1, 20)]
    return "\n".join([header, *rows, f"ticket 20,{last},a"])


@pytest.fixture
def stored(db):
    """Stores two models' runs and evaluations on the tickets, asked with these options."""

    def keep(tag, timed=True, **options):
        parsed = read_task("t.csv", tickets().encode())
        task = tasks.with_options(parsed, TaskOptions(**options))
        workload, upload = tasks.as_workload(task, parsed.items)
        save_upload(db, upload)
        answers = tuple(MarkedReply(x.number, Reply("odd"), Mark("correct")) for x in parsed.items)
        for model in "mn":
            run = on_workload(searched(), workload if timed else catalogue.workloads()["api"])
            runs.add_run(db, replace(run, id=f"{model}-{tag}", model=model, setup=SETUP))
            evaluation = Evaluation(id=f"e-{model}-{tag}", model=model, task=task, setup=SETUP)
            evaluations.add_with_answers(
                db, EvaluationWithAnswers(evaluation, answers, parsed.items)
            )
        return saved_inputs.save_input(Library(), "task", task_choice.TaskChoice(f"e-m-{tag}"))

    return keep


@pytest.fixture
def page(monkeypatch, stored):
    stored("api", timed=False, instruction="Another.")
    return PageTester(monkeypatch, a="m-api", b="n-api").upload_task("t.csv", tickets())


def test_a_corrected_file_keeps_all_that_the_user_set(page):
    page.set("Expected answer", ["team"]).set("Instruction", MINE).set(TOKENS, "2,000")
    page.set("Scorer", "json").set("JSON Schema that an answer must meet", '{"type": "object"}')
    page.set("Scorer", "judge").set("Judge model", "j").set("Judge's endpoint", SETUP.endpoint)
    before = page.set("Rubric", "Be strict.").workspace.task()
    assert (before.max_tokens, before.max_tokens_given) == (2000, True)

    after = page.upload_task("fixed.csv", tickets() + "\nticket 21,odd,b").workspace.task()
    assert (after.name, after.size, after.expected_column) == ("fixed.csv", 21, "team")
    assert (after.instruction, after.scoring, after.max_tokens) == (MINE, before.scoring, 2000)
    assert "Kept for fixed.csv: your columns, instruction, scorer, schema, rubric" in page.text

    page.upload_task("other.csv", tickets("text,label,desk"))
    assert "other.csv has no column team. Its columns are: text, label" in page.text
    assert page.set("Expected answer", ["desk"]).workspace.task().instruction == MINE
    assert page.press("Reset the settings").workspace.task().scoring.scorer == "label"


def test_another_task_starts_with_its_own_settings(page):
    page.set("Instruction", MINE)
    task = page.upload_task("sums.csv", "question,answer\n1+1,2\n2+5,7\n4+4,8").workspace.task()
    assert (task.scoring.scorer, task.instruction == MINE) == ("number", False)


def test_an_instruction_that_was_never_edited_follows_the_new_labels(page):
    suggested = page.workspace.task().instruction
    page.set("Instruction", MINE).set("Instruction", suggested).set(TOKENS, "0")
    assert "The token limit must be" in page.text
    assert "prime" in page.upload_task("t.csv", tickets(last="prime")).workspace.task().instruction


@pytest.mark.parametrize("instruction", [MINE, None])
def test_a_stored_task_keeps_its_settings_too(monkeypatch, stored, instruction):
    task = stored("1", timed=False, instruction=instruction, max_tokens=7, scorer="exact")
    page = PageTester(monkeypatch, a="m-1", b="n-1", task=task)
    assert page.workspace.question().candidates[0].score.evaluation == "e-m-1"
    after = page.upload_task("t.csv", tickets(last="prime")).workspace.task()
    assert (after.max_tokens, after.scoring.scorer) == (7, "exact")
    assert (instruction or "prime") in after.instruction


def test_one_prompts_marks_never_stand_beside_another_prompts_cost(monkeypatch, stored):
    stored("old")
    task = stored("new", instruction=MINE)
    page = PageTester(monkeypatch, a="m-old", b="n-new", task=task)
    assert [bool(each.score) for each in page.workspace.question().candidates] == [False, True]
    assert "Not scored: m. The speed and cost below are for another version of t.csv" in page.text
    candidates = page.press("Use this version as the workload").workspace.question().candidates
    assert [(x.evidence.id, x.score.evaluation) for x in candidates] == [
        ("m-new", "e-m-new"),
        ("n-new", "e-n-new"),
    ]


def test_the_workload_follows_a_new_file_even_through_an_error(monkeypatch, stored):
    page = PageTester(monkeypatch, a="m-1", b="n-1", task=stored("1", instruction=MINE))
    page.upload_task("t.csv", tickets(last="odd"))
    assert [each.id for each in page.workspace.evidence()] == ["m-1", "n-1"]
    page.upload_task("v2.csv", tickets("text,kind,desk")).set("Expected answer", ["kind"])
    page.set("Scorer", "judge").set("Instruction", "Newer.").set("Scorer", "label")
    task = page.workspace.task()
    assert page.workspace.workload == tasks.as_workload(task, Library().items(task.digest))[0]
