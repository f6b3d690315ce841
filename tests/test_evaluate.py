"""`sizeup evaluate` against servers that answer, fail and refuse as each test chooses."""

import csv
import json
from collections import Counter
from pathlib import Path
from threading import Event

import pytest
from msgspec.structs import replace

import sizeup
from bench import wording
from bench.core.candidate import CandidateSpec
from bench.core.errors import InputError
from bench.core.option_groups import TaskOptions
from bench.core.options import flag
from bench.evaluate import client
from bench.evaluate.task_requests import THINKING_ROOM
from bench.service import benchmark_plan, evaluation_lookup, jobs, tasks
from bench.service.library import Library
from bench.service.orders import ONLY_WITH_A_TASK
from bench.store import evaluations
from bench.store.database import open_store
from benchmarks import harness
from tests.chat_server import ChatServer, number_in, refuses, rightly, says

KEY, JUDGES_KEY = "candidate-key-0123456789", "judges-key-0123456789"


def own(library):
    return {name: one for name, one in library.evaluations().items() if not one.built_in}


@pytest.fixture(autouse=True)
def tickets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(client, "FIRST_WAIT_S", 0.001)
    rows = "".join(f"ticket {n},{'odd' if n % 2 else 'even'}\n" for n in range(1, 41))
    Path("t.csv").write_text(f"text,label\n{rows}")


@pytest.fixture
def serve():
    started = []
    yield lambda *how: started.append(ChatServer(*how)) or started[-1]
    for server in started:
        server.stop()


@pytest.fixture
def evaluate(cli):
    def call(server, *options, model="m"):
        return cli(
            "evaluate",
            model,
            "--task",
            "t.csv",
            "--endpoint",
            server.url,
            "--json",
            "--free-text",
            *options,
        )

    return call


def counts(result, *names):
    assert result.status == 0, result.err
    found = result.json["evaluations"][0]
    return tuple(found[name] for name in names or ("items", "correct", "failed"))


def test_an_evaluation_is_not_called_level_with_itself(cli, serve):
    said = cli("evaluate", "m", "m", "--task", "t.csv", "--endpoint", serve().url).out
    assert "share one evaluation" in said
    assert "level" not in said


def test_one_model_at_two_endpoints_is_named_apart_and_paired(cli, serve):
    def flawed(body):
        odd_ones = {1: says("even"), 2: says("no idea"), 3: says(None, "length")}
        return odd_ones.get(number_in(body)) or rightly(body)

    good, bad = serve(), serve(flawed)
    words = ("m", "m", "--task", "t.csv", "--endpoint", good.url, "--endpoint", bad.url)
    found = cli("evaluate", *words, "--json").json
    first, second = found["evaluations"]
    assert (first["name"], second["name"]) == (f"m ({good.url})", f"m ({bad.url})")
    assert [second[x] for x in ("correct", "wrong", "unreadable", "cut_off")] == [37, 1, 1, 1]
    (gap,) = found["differences"]
    assert (gap["value"], gap["only_first"], gap["only_second"]) == (0.075, 3, 0)
    assert {(x["temperature"], x["stream"]) for x in good.bodies} == {(0, False)}
    said = cli("evaluate", *words)
    assert "37 of 40" in said.out
    assert "leads by 7.5 points" in said.out
    assert "t.csv has 40 items" in said.err


def test_an_endpoints_kept_answers_serve_only_a_new_marking(evaluate, serve):
    server = serve()
    assert (counts(evaluate(server, "--limit", 10)), len(server.bodies)) == ((10, 10, 0), 10)
    assert (counts(evaluate(server)), len(server.bodies)) == ((40, 40, 0), 50)
    Path("t.csv").write_text(Path("t.csv").read_text().replace("ticket 4,even", "ticket 4,odd"))
    marked_anew = evaluate(server, "--scorer", "exact")
    assert (counts(marked_anew), len(server.bodies)) == ((40, 39, 0), 50)
    assert "40 answers came from an earlier evaluation" in marked_anew.err
    server.reply = lambda body: says("odd")
    assert (counts(evaluate(server, "--again")), len(server.bodies)) == ((40, 21, 0), 90)
    server.stop()
    assert counts(evaluate(server, "--scorer", "contains")) == (40, 21, 0)
    for options in (("--instruction", "Another."), ("--scorer", "contains")):
        assert "Cannot reach" in evaluate(server, *options).err


def test_a_new_scorer_is_applied_at_once_and_deleting_forgets_the_answers(evaluate, serve, db):
    server, library = serve(), Library()
    evaluate(server, "--limit", 30)
    (made,) = own(library).values()

    def found(setup=made.setup, **given):
        task, _ = tasks.task_from(TaskOptions(name="t.csv", structured_output=False, **given))
        return evaluation_lookup.evaluation_for(library, "m", setup, task)

    assert found(limit=20) == made
    assert library.score(found(limit=30, scorer="exact").id).marks == "1" * 30
    assert found() is None
    assert found(replace(made.setup, endpoint=f"{server.url}/other"), limit=30) is None
    for one in own(library):
        evaluations.delete_evaluation(db, one)
    evaluate(server, "--limit", 30)
    assert len(server.bodies) == 60


@pytest.mark.parametrize(
    "fault", [None, refuses(503), refuses(429), refuses(429, Retry_After="0.01"), (200, "nonsense")]
)
def test_passing_errors_are_retried(evaluate, serve, fault):
    seen = Counter()

    def flaky(body):
        seen[(number := number_in(body))] += 1
        return fault if number % 5 == 0 and seen[number] < 3 else rightly(body)

    assert counts(evaluate(serve(flaky))) == (40, 40, 0)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (refuses(500), "failed 6 times (http 500)"),
        (refuses(400, "filtered"), "filtered"),
        (refuses(400, "maximum context length is 9"), "longer than the model's context"),
    ],
)
def test_an_item_that_cannot_be_asked_is_not_wrong_and_a_resume_asks_it(
    cli, evaluate, serve, fault, said
):
    server = serve(lambda body: fault if number_in(body) == 7 else rightly(body))
    for result in (evaluate(server), evaluate(server)):
        assert counts(result) == (40, 39, 1)
        assert counts(result, "accuracy")[0]["value"] == 1
        assert "item 7" in result.err
        assert said in result.err
    assert "`sizeup resume 2` asks again for the items that failed" in result.err
    server.reply, server.bodies = rightly, []
    assert (counts(cli("resume", 2, "--json")), len(server.bodies)) == ((40, 40, 0), 1)
    assert "nothing to resume" in cli("resume", 2).err


@pytest.mark.parametrize(
    ("fault", "said", "most"),
    [
        (refuses(401, f"bad key {KEY}"), "Check the API key", 1),
        (refuses(404, "The model `m` does not exist"), "Check the model's name", 1),
        (refuses(429, "insufficient_quota"), "account has run out", 1),
        (refuses(429, Retry_After="9000"), "resume after that", 1),
        (refuses(400, f"bad field for {KEY}"), "answered no item", 12),
    ],
)
def test_a_fault_of_every_item_stops_the_job(evaluate, serve, monkeypatch, fault, said, most):
    monkeypatch.setenv("MY_KEY", KEY)
    server = serve(lambda body: fault)
    result = evaluate(server, "--api-key-env", "MY_KEY", "--concurrency", 2)
    assert (result.status, own(Library())) == (2, {})
    assert said in result.err
    assert KEY not in result.err
    assert len(server.bodies) <= most


def test_a_server_that_goes_down_or_hangs_stops_the_job(evaluate, serve, monkeypatch):
    monkeypatch.setattr(client, "AWAY_S", 0.03)
    server = serve(lambda body: rightly(body) if len(server.bodies) < 6 else refuses(502))
    result = evaluate(server, "--concurrency", 1)
    assert "resume once it is back" in result.err
    assert result.json["evaluations"][0]["state"] == "incomplete"
    over = Event()
    hung = serve(lambda body: over.wait(20) and None)
    assert "has answered nothing" in evaluate(hung, "--timeout", 0.1).err
    over.set()


def test_a_hosted_apis_own_rules_are_learnt_but_the_users_fields_stay(evaluate, serve):
    def strict(body):
        if "max_tokens" in body:
            return refuses(400, "Use 'max_completion_tokens' instead.")
        return refuses(400, "'temperature' is fixed") if "temperature" in body else rightly(body)

    server = serve(strict)
    correct, warnings = counts(evaluate(server), "correct", "warnings")
    assert (correct, len(server.bodies)) == (40, 42)
    assert "refuses a temperature" in warnings[0]
    assert "'temperature' is fixed" in evaluate(server, "--extra-body", '{"temperature": 1}').err


def test_a_model_that_thinks_gets_more_tokens_unless_the_user_set_them(evaluate, serve):
    server, usual = serve(), tasks.task_from(TaskOptions(name="t.csv"))[0].max_tokens
    for options in (("off",), ("on",), ("on", "--max-tokens", usual)):
        evaluate(server, "--limit", 1, "--thinking", *options)
    sent = [(x["chat_template_kwargs"]["enable_thinking"], x["max_tokens"]) for x in server.bodies]
    assert sent == [(False, usual), (True, usual + THINKING_ROOM), (True, usual)]
    thinker = serve(lambda body: says("odd", reasoning="let me think about it for a while"))
    assert "still thinks" in evaluate(thinker, "--thinking", "off").err


def test_a_judge_gets_only_its_own_key_and_is_asked_once(evaluate, serve, monkeypatch, tmp_path):
    monkeypatch.setenv("SIZEUP_API_KEY", KEY)
    monkeypatch.setenv("JUDGE", JUDGES_KEY)
    server, judge = serve(lambda body: says(f"It is {KEY}")), serve(lambda body: refuses(401))
    options = ("--scorer", "judge", "--judge", "j", "--judge-endpoint", judge.url)
    assert "--judge-api-key-env" in evaluate(server, *options).err
    assert judge.keys == {None}
    judge.reply = lambda body: says(f"Verdict: {'in' * (number_in(body) > 30)}correct")
    options += ("--judge-api-key-env", "JUDGE")
    assert counts(evaluate(server, *options), "model_judged", "wrong") == (True, 10)
    assert (len(server.bodies), len(judge.bodies)) == (40, 41)
    assert (server.keys, judge.keys) == ({f"Bearer {KEY}"}, {None, f"Bearer {JUDGES_KEY}"})
    kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"key-0123456789" not in kept


def test_a_cancelled_job_resumes_with_the_rest(cli, evaluate, serve):
    over = Event()

    def stalls(body):
        if len(server.bodies) == 11:
            jobs.cancel(Library(), 1)
            over.wait(20)
        return rightly(body)

    server = serve(stalls)
    result = evaluate(server, "--concurrency", 1)
    over.set()
    (partial,) = result.json["evaluations"]
    assert (result.status, partial["items"], partial["unasked"]) == (130, 10, 30)
    assert counts(cli("resume", "--json"), "id", "correct") == (partial["id"], 40)
    assert len(server.bodies) == 41


def starts(library):
    logs = (jobs.engine_log(library, job.id) for job in jobs.ended(library, 99))
    return sum(log.read_text().count("engine starting") for log in logs if log.exists())


@pytest.mark.usefixtures("nothing_left_running")
def test_a_benchmark_shares_its_engine_and_still_counts_as_cached(cli, stand_in):
    model, library = stand_in("m"), Library()
    load = ("--workload", "api", "--concurrency", 2, "--requests", 2, "--output-tokens", 4)
    task = ("--task", "t.csv", "--limit", 4, "--max-tokens", 3000, "--json")
    (run,) = cli("measure", model, *load, *task).json
    assert (run["evaluation"]["unreadable"], starts(library)) == (4, 1)
    stored = library.load(run["id"])
    assert stored.setup.settings.max_model_len > 3000
    (match,) = benchmark_plan.matches(library, CandidateSpec(model=model), stored.workload)
    assert wording.differences(match.differences) == ["length (one step, not a capacity search)"]
    cli("evaluate", model, *task, "--scorer", "exact", "--max-num-seqs", 3)
    assert (len(own(library)), starts(library)) == (2, 1)
    Path(model, "model.safetensors").write_text("new weights")
    cli("evaluate", model, *task)
    assert (len(own(library)), starts(library)) == (3, 2)


@pytest.mark.usefixtures("nothing_left_running")
def test_an_engine_that_dies_is_started_again(cli, stand_in):
    model = stand_in("m", fault="crash", fault_every=5, crash_says="Killed")
    result = cli("evaluate", model, "--task", "t.csv", "--limit", 6, "--concurrency", 1, "--json")
    assert (counts(result), starts(Library())) == ((6, 0, 0), 2)


@pytest.mark.parametrize("workload", [(), ("--workload", "task"), ("--workload", "./t.csv")])
def test_the_task_can_be_the_workload(cli, ruler, workload):
    words = ("--task", "t.csv", "--limit", 3, "--concurrency", 1, "--requests", 2, *workload)
    (run,) = cli("measure", "ruler", "--endpoint", ruler(), *words, "--json").json
    sent = Library().load(run["id"]).workload
    assert (sent.name, sent.as_written, run["evaluation"]["items"]) == ("t.csv", True, 3)


def test_a_thinker_is_timed_with_the_room_that_it_is_scored_with(cli, ruler):
    url = ruler("--thoughts", 8, "--keep-bodies")
    words = ("--task", "t.csv", "--limit", 2, "--concurrency", 1, "--requests", 2)
    assert cli("measure", "ruler", "--endpoint", url, "--thinking", "on", *words).status == 0
    sent = [x for x in harness.fetch(url, "/truth")["bodies"] if "ticket" in str(x["messages"])]
    assert {x["stream"] for x in sent} == {True, False}
    assert {x["max_tokens"] > THINKING_ROOM for x in sent} == {True}


@pytest.mark.parametrize("name", ONLY_WITH_A_TASK)
def test_a_tasks_option_needs_a_task(cli, name):
    assert f"{flag(name)} cannot be used without --task" in cli("measure", "m", flag(name), 1).err


def test_answers_are_written_as_text(evaluate, serve):
    server = serve(lambda body: says('=1+1,"\n'))
    for name in ("a.csv", "a.jsonl"):
        evaluate(server, "--answers", name)
    with open("a.csv", encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file))
    assert (row["input"], row["expected"], row["answer"]) == ("ticket 1", "odd", "'=1+1,\"\n")
    assert json.loads(Path("a.jsonl").read_text().splitlines()[39])["answer"] == '=1+1,"\n'
    assert "overwrite" in evaluate(server, "--answers", "t.csv").err


def test_a_preview_shows_a_no_break_space_as_a_space(cli):
    preview = cli("evaluate", "--task", "t.csv", "--preview", "--instruction", "Say\u00a0it.")
    assert "Say it." in preview.out


def test_a_preview_sends_nothing(evaluate, serve):
    server = serve()
    request = evaluate(server, "--preview", "--instruction", "Say.").json["first_request"]
    assert (request["messages"][0]["content"], server.bodies) == ("Say.\n\nticket 1", [])


def test_an_evaluation_moves_to_another_store_once(evaluate, serve, tmp_path):
    whole = Library().load_with_answers(counts(evaluate(serve()), "id")[0])
    other = Library(tmp_path / "other.sqlite")
    before = other.revision()
    with open_store(other.path) as db:
        assert [evaluations.add_with_answers(db, whole) for _ in range(2)] == [True, False]
        with pytest.raises(InputError, match="a different evaluation"):
            evaluations.add_with_answers(db, replace(whole, answers=whole.answers[1:]))
    assert (other.load_with_answers(whole.evaluation.id), other.revision() != before) == (
        whole,
        True,
    )


@pytest.mark.usefixtures("nothing_left_running")
def test_python_evaluates_in_a_worker(serve):
    urls = [serve().url, serve(lambda body: says("odd")).url]
    found = sizeup.open().evaluate("a", "b", task=Path("t.csv"), endpoint=urls)
    assert [one.accuracy.value for one in found] == [1, 0.5]
    assert (found.differences[0].only_first, len(found.answers())) == (20, 80)
    assert list(found.to_frame()["correct"]) == [40, 20]
    assert "a is better than b" in repr(found)
    assert "a is better than b" in found._repr_html_()
