import csv
import io
import json
import shutil
import subprocess
from pathlib import Path

import openpyxl
import pytest
from msgspec.structs import replace

import sizeup
from bench.compare.assess import assess_servers
from bench.core.assumptions import Assumptions
from bench.core.errors import InputError
from bench.core.evaluation import Evaluation, EvaluationWithAnswers, Mark, MarkedReply, Reply
from bench.core.money import Money
from bench.core.option_groups import TaskOptions
from bench.core.prices import Price
from bench.core.question import Question
from bench.core.setups import EngineSettings, Setup
from bench.core.task import Scoring
from bench.evaluate.answer_report import breakdown, disagreements
from bench.export.workbook import budget_workbook
from bench.service import links, saved_inputs, task_choice, tasks
from bench.service.library import Library
from bench.store.evaluations import add_with_answers
from bench.store.runs import add_run
from benchmarks.app import App, Visitor
from tests.helpers import P99_300, candidate_of, one_line, searched
from tests.scores import scored

PAIR = ("mistral-7b", "gemma-2-9b")
ARTICLE = ("api-1-mistral-7b", "api-1-gemma-2-9b")
COMPARE = ("compare", *ARTICLE, "--task", "tickets.csv", "--peak-rps", 50, "--price", 100)
AS_IN_THE_ARTICLE = Setup(settings=EngineSettings(precision="int4"))
PRIVATE = ("Parcel number", "zebra", "I would say")


@pytest.fixture
def evaluate(db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"Parcel number {n},{'zebra' if n % 4 else 'yak'}\n" for n in range(200))
    Path("tickets.csv").write_text(f"text,label\n{rows}")

    def keep(name, model, wrong, setup=AS_IN_THE_ARTICLE, **options):
        task, items = tasks.task_from(TaskOptions(name="tickets.csv", **options))
        answers = tuple(
            MarkedReply(
                x.number,
                Reply("I would say so", input_tokens=40, output_tokens=2),
                Mark("wrong" if x.number <= wrong else "correct"),
            )
            for x in task.sample(items)
        )
        evaluation = Evaluation(id=name, model=model, task=task, setup=setup)
        add_with_answers(db, EvaluationWithAnswers(evaluation, answers, items))
        return EvaluationWithAnswers(evaluation, answers, items)

    return keep


@pytest.fixture
def both(evaluate):
    return evaluate("m", "Mistral 7B", 40), evaluate("g", "Gemma 2 9B", 10)


def test_a_file_of_tickets_reaches_the_verdict_the_terminal_and_the_json(cli, both):
    said = one_line(cli(*COMPARE, "--full").out)
    assert "Choose Mistral 7B, though it is less accurate than Gemma 2 9B by 15.0 points" in said
    assert "They disagree on 30 items. The first 5 are shown." in said
    assert "80.0% (120 of 150)" in said
    found = cli(*COMPARE, "--min-accuracy", "90%", "--json").json
    assert found["winner_index"] == 1
    assert found["b"]["accuracy"]["value"] == 0.95
    per_correct = found["b"]["cost_per_1000_requests"] / 0.95
    assert found["b"]["cost_per_1000_correct"] == pytest.approx(per_correct)
    assert found["differences"][0]["only_second"] == 30


@pytest.mark.parametrize("opts_in", [False, True])
def test_items_answers_and_classes_are_shared_only_on_request(cli, both, db, opts_in):
    exports = [x for end in ("md", "json", "csv") for x in ("--export", f"out.{end}")]
    url = cli(*COMPARE, *exports, *["--with-answers"] * opts_in, "--share", "--json").json["url"]
    link = links.load_link(db, links.id_in(url))
    assert [one.score.count("correct") for one in link.question.candidates] == [160, 190]
    for text in (repr(link), Path("out.md").read_text(), Path("out.json").read_text()):
        assert [word in text for word in PRIVATE] == [opts_in] * 3
    rows = csv.DictReader(io.StringIO(Path("out.csv").read_text("utf-8-sig")))
    assert [(row["accuracy"], row["accuracy_failed"]) for row in rows] == [
        ("0.8", "0"),
        ("0.95", "0"),
    ]


@pytest.mark.parametrize("api_comes_first", [False, True])
def test_a_server_on_own_cards_and_a_hosted_api_export_to_every_format(cli, both, api_comes_first):
    names = ["mistral-7b", "api:gpt-4o-mini"]
    if api_comes_first:
        names.reverse()
    ends = ("md", "json", "csv", "html", "xlsx")
    exports = [x for end in ends for x in ("--export", f"out.{end}")]
    asked = ("--task", "tickets.csv", "--own-cards", "two 3090s", "--peak-rps", 5)
    url = cli("compare", *names, *asked, *exports, "--share", "--json").json["url"]
    assert cli("links", url, "--export", "link.md").status == 0
    markdown = Path("out.md").read_text()
    assert Path("link.md").read_text() == markdown
    row = next(line for line in markdown.splitlines() if line.startswith("| On your cards"))
    cells = dict(zip(names, row.split("|")[2:4], strict=True))
    assert ("2 servers" in cells["mistral-7b"], cells["api:gpt-4o-mini"].strip()) == (True, "")
    rows = csv.DictReader(io.StringIO(Path("out.csv").read_text("utf-8-sig")))
    assert len(list(rows)) == 2


def test_a_loss_of_accuracy_fails_a_pipeline_unless_it_is_tolerated(cli, both):
    words = ("compare", "api-1-gemma-2-9b", "api-1-mistral-7b", "--task", "tickets.csv")
    failed = cli(*words, "--fail-if-worse")
    assert (failed.status, "less accurate by 15.0 points" in failed.err) == (1, True)
    assert cli(*words, "--fail-if-worse", "--tolerated-loss", 25).status == 0


def test_the_variant_that_most_have_is_used_and_then_the_newest(evaluate, both):
    def used():
        found = sizeup.open().compare(*PAIR, task="tickets.csv", min_accuracy=50)
        return [one.accuracy.value for one in found.candidates]

    evaluate("m2", "Mistral 7B", 20, instruction="Be brief.")
    assert used() == [0.8, 0.95]
    evaluate("g2", "Gemma 2 9B", 0, instruction="Be brief.")
    assert used() == [0.9, 1]
    Path("tickets.csv").unlink()
    assert used() == [0.9, 1]


def test_a_candidate_with_no_marks_is_told_the_command(cli, evaluate):
    evaluate("m", "Mistral 7B", 40, instruction="Be brief.", limit=50)
    found = cli(*COMPARE, "--json").json
    assert (found["b"]["accuracy"], found["b"]["cost_per_1000_correct"]) == (None, None)
    (command,) = found["evaluate_commands"]
    assert command == (
        "sizeup evaluate 'Gemma 2 9B' --precision int4 --task tickets.csv "
        "--instruction 'Be brief.' --limit 50"
    )


def test_marks_on_another_version_of_the_file_are_not_used_but_pointed_out(cli, both):
    Path("tickets.csv").write_text("text,label\nHello,yak\nBye,zebra\n")
    said = cli(*COMPARE).out
    assert "Accuracy on tickets.csv is unknown for Mistral 7B and Gemma 2 9B." in said
    assert "give --task g." in said
    assert cli("compare", *PAIR, "--task", "g", "--json").json["a"]["accuracy"]["value"] == 0.8


def test_a_hosted_api_takes_the_marks_from_its_provider_and_its_real_lengths(
    cli, db, evaluate, both
):
    evaluate("real", "gpt-4o-mini", 20, Setup(endpoint="https://api.openai.com/v1"))
    evaluate("namesake", "gpt-4o-mini", 100, Setup(endpoint="http://127.0.0.1:1"))
    words = ("compare", "mistral-7b", "api:openai/gpt-4o-mini", "--task", "tickets.csv")
    assert "tokens in, 2 out)" in cli(*words, "--workload", "task").out  # as when it was scored
    workload, _ = tasks.as_workload(both[0].evaluation.task, both[0].items)
    setup = replace(AS_IN_THE_ARTICLE, gpu="RTX 3090")
    add_run(db, replace(searched(), model="Mistral 7B", setup=setup, workload=workload))
    found = cli(*words, "--workload", "task", "--json").json
    assert (found["a"]["source"], found["a"]["accuracy"]["value"]) == ("measured", 0.8)
    assert found["b"]["accuracy"]["evaluation"] == "real"
    usd_per_1000 = (40 * 0.15 + 2 * 0.6) / 1000
    assert found["b"]["cost_per_1000_requests"] == pytest.approx(usd_per_1000 / 1.3074)
    assert found["b"]["cost_per_1000_correct"] == pytest.approx(
        found["b"]["cost_per_1000_requests"] / 0.9
    )


@pytest.mark.parametrize("workload", [(), ("--workload", "task")])
@pytest.mark.parametrize("rivals", [("own",), ("own", "other"), ("own", "gemma-2-9b")])
def test_a_hosted_api_beside_runs_named_by_id_is_billed_for_its_real_tokens(
    cli, db, evaluate, both, rivals, workload
):
    evaluate("real", "gpt-4o-mini", 20, Setup(endpoint="https://api.openai.com/v1"))
    of_the_task, _ = tasks.as_workload(both[0].evaluation.task, both[0].items)
    setup = replace(AS_IN_THE_ARTICLE, gpu="RTX 3090")
    for name, model in (("own", "Mistral 7B"), ("other", "Gemma 2 9B")):
        add_run(db, replace(searched(), id=name, model=model, setup=setup, workload=of_the_task))
    words = ("compare", *rivals, "api:openai/gpt-4o-mini", "--task", "tickets.csv", *workload)
    api = cli(*words, "--json").json["candidates"][-1]
    assert api["cost_per_1000_requests"] == pytest.approx((40 * 0.15 + 2 * 0.6) / 1000 / 1.3074)


def test_a_hosted_api_with_no_marks_is_billed_for_the_tokens_that_its_rivals_took(cli, db, both):
    of_the_task, _ = tasks.as_workload(both[0].evaluation.task, both[0].items)
    setup = replace(AS_IN_THE_ARTICLE, gpu="RTX 3090")
    add_run(
        db, replace(searched(), id="own", model="Mistral 7B", setup=setup, workload=of_the_task)
    )
    names = ("own", "api:openai/gpt-4o-mini")
    api = cli("compare", *names, "--task", "tickets.csv", "--workload", "task", "--json").json["b"]
    assert api["cost_per_1000_requests"] == pytest.approx((40 * 0.15 + 2 * 0.6) / 1000 / 1.3074)


@pytest.mark.parametrize("others", [(), ("gemma-2-9b",)])
def test_a_run_of_another_workload_is_not_passed_off_as_the_tasks(cli, both, others):
    names = (ARTICLE[0], *others, "api:openai/gpt-4o-mini")
    result = cli("compare", *names, "--task", "tickets.csv", "--workload", "task")
    assert result.status == 2
    assert f"Run {ARTICLE[0]} was not sent the requests of tickets.csv" in one_line(result.err)


@pytest.mark.parametrize(
    "words", ["--min-accuracy 90", "--tolerated-loss 0", "--workload task", "--with-answers"]
)
def test_what_needs_a_task_says_so(cli, words):
    assert "needs a task" in cli("compare", *PAIR, *words.split()).err


def test_an_unreadable_answer_has_every_field_wrong(both):
    def marked(whole, mark):
        task = replace(whole.evaluation.task, scoring=Scoring(scorer="json"))
        return EvaluationWithAnswers(
            replace(whole.evaluation, task=task), (MarkedReply(1, Reply(), mark),)
        )

    marks = (Mark("wrong", parts={"city": True, "total": False}), Mark("unreadable"))
    assert breakdown("AB", list(map(marked, both, marks))).table.rows == [
        ["city", "100.0% (1 of 1)", "0.0% (0 of 1)"],
        ["total", "0.0% (0 of 1)", "0.0% (0 of 1)"],
    ]


def test_the_workbooks_formulas_give_the_apps_cost_of_a_correct_answer(need, tmp_path):
    office = need(shutil.which("soffice"), "LibreOffice")
    rent, by_token = (
        {x: Price(Money(2, "GBP")) for x in xs} for xs in (["monthly"], ["input", "output"])
    )
    marks = [(rent, "1110-" * 20), (rent, "1" * 30), (rent, "000"), (rent, ""), (by_token, "110")]
    candidates = (
        candidate_of(searched(), prices, score=scored(x) if x else None) for prices, x in marks
    )
    given = Assumptions(sla=P99_300, peak_rps=2000, input_tokens=100)
    data = budget_workbook("T", [], assess_servers(Question(tuple(candidates), given)), given)
    openpyxl.load_workbook(io.BytesIO(data)).save(tmp_path / "book.xlsx")  # without stored results
    command = [office, f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    command += ["--convert-to", "xlsx", "--outdir", tmp_path / "out", tmp_path / "book.xlsx"]
    subprocess.run(command, check=True, capture_output=True)
    stored, live = (
        list(openpyxl.load_workbook(x, data_only=True)["Budget"].values)
        for x in (io.BytesIO(data), tmp_path / "out" / "book.xlsx")
    )
    start = next(n for n, row in enumerate(stored) if row[0] == "Accuracy on tickets")
    per_correct = [row[1] for row in live if row[0] == "Per 1,000 correct answers"]
    assert [type(x) for x in per_correct] == [float, float]
    for ours, theirs in zip(stored[start:], live[start:], strict=True):
        assert theirs == pytest.approx(ours)


def test_a_quick_try_of_another_instruction_does_not_replace_the_full_evaluation(
    cli, evaluate, both
):
    evaluate("m2", "Mistral 7B", 0, limit=40, instruction="Try this.")
    evaluate("g2", "Gemma 2 9B", 0, limit=40, instruction="Try this.")
    said = " ".join(cli(*COMPARE).out.split())
    assert "by 15.0 points" in said
    assert "not used: g2, with another instruction and free text. To use one, give its id" in said
    assert cli("compare", *PAIR, "--task", "g2", "--json").json["b"]["accuracy"]["marked"] == 40


def test_a_model_that_was_only_evaluated_is_told_how_to_be_measured(cli, evaluate):
    evaluate("c", "chatty", 0, Setup(endpoint="http://127.0.0.1:9/v1", served_name="chatty"))
    said = cli("compare", "mistral-7b", "chatty", "--task", "tickets.csv").err
    assert "sizeup measure chatty --endpoint http://127.0.0.1:9/v1" in " ".join(said.split())


def test_a_hosted_api_is_evaluated_only_at_its_providers_address():
    side = task_choice.spec_for_api("openai/gpt-4o-mini", "https://api.openai.com/v1")
    assert (side.model, side.endpoint) == ("gpt-4o-mini", "https://api.openai.com")
    with pytest.raises(InputError, match="not the provider's own"):
        task_choice.spec_for_api("openai/gpt-4o-mini", "http://127.0.0.1:9/v1")


def test_the_built_in_example_has_the_published_accuracies(cli):
    models = ("smollm2-135m", "smollm2-360m")
    found = cli("compare", *models, "--task", "classification", "--json").json
    assert [one["accuracy"]["value"] for one in found["candidates"]] == [0.66, 0.91]


def test_more_capacity_does_not_beat_accuracy_while_the_bills_may_be_equal(cli, db, both):
    setup = replace(AS_IN_THE_ARTICLE, gpu="RTX 3090")
    for name, model, slots in (("quick", "Mistral 7B", 16), ("careful", "Gemma 2 9B", 8)):
        add_run(db, replace(searched(slots), id=name, model=model, setup=setup))
    words = ("compare", "quick", "careful", "--peak-rps", 26.5, "--price", 100, "--json")
    on_speed = cli(*words).json
    assert (on_speed["winner"], on_speed["b"]["servers"], on_speed["b"]["servers_low"]) == (
        "a",
        2,
        1,
    )
    assert cli(*words, "--task", "tickets.csv").json["outcome"] == "too_close"


def test_equal_bills_go_to_the_clearly_more_accurate_unless_the_loss_is_tolerated(cli, both):
    words = (*COMPARE[:5], "--peak-rps", 1, "--price", 100, "--json")
    found = cli(*words).json
    assert [one["monthly_cost"] for one in found["candidates"]] == [100, 100]
    assert found["winner_index"] == 1
    assert "Both cost £100 a month. On tickets.csv it is better than Mistral" in found["verdict"]
    assert cli(*words, "--tolerated-loss", 25).json["winner_index"] == 0


def test_the_columns_of_a_file_are_named_only_once(cli, evaluate):
    rows = "".join(f"Parcel {n},{'zebra' if n % 4 else 'yak'},Jo{n % 3}\n" for n in range(200))
    Path("tickets.csv").write_text(f"text,Desk,Agent\n{rows}")
    assert "It is then remembered" in one_line(cli(*COMPARE).err)
    evaluate("m", "Mistral 7B", 40, expected_column="Desk")
    found = cli(*COMPARE, "--task", "./tickets.csv", "--json").json
    assert found["a"]["accuracy"]["value"] == 0.8
    assert found["evaluate_commands"][0].endswith("--task ./tickets.csv --expected-column Desk")


def test_a_gateways_marks_are_not_the_providers_and_the_terminal_says_so(cli, evaluate, both):
    evaluate("namesake", "gpt-4o-mini", 100, Setup(endpoint="http://127.0.0.1:1"))
    said = cli(*COMPARE, "api:openai/gpt-4o-mini").out
    assert "The marks of gpt-4o-mini at http://127.0.0.1:1 are not used" in said


def test_a_disagreement_shows_every_kind_of_part_that_a_request_may_have(both):
    parts = ["plain", {"type": "text", "text": None}, {"type": "text", "text": "typed"}]
    request = json.dumps({"messages": [{"role": "user", "content": parts}]})
    items = tuple(replace(item, request=request) for item in both[0].items)
    wholes = [EvaluationWithAnswers(one.evaluation, one.answers, items) for one in both]
    assert disagreements("AB", wholes, 1).table.rows[0][0] == "11: plain [text] typed"


def test_a_hosted_apis_accuracy_is_shown_before_there_is_a_verdict(evaluate, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    evaluate("own", "org/unmeasured", 40)
    evaluate("real", "gpt-4o-mini", 20, Setup(endpoint="https://api.openai.com/v1"))
    task = saved_inputs.save_input(Library(), "task", task_choice.TaskChoice("real"))
    query = f"a=org/unmeasured&b=api:openai/gpt-4o-mini&task={task}"
    with App(tmp_path / "app.log") as app, Visitor(app.start().url, query=query) as page:
        assert "No verdict yet." in page.text
        assert "gpt-4o-mini gets 90.0%" in page.text
