"""Marks are asked for in one way, are never stale, and claim no more than they show."""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

import jsonschema
import pytest
from msgspec.structs import replace

import sizeup
from bench.core.option_groups import TaskOptions
from bench.core.tuning import TuningScope
from bench.evaluate.client import BATCH_S
from bench.service import tasks
from bench.service.library import Library
from bench.stats.accuracy import paired, proportion
from bench.store.runs import add_run
from bench.tune.findings import lost_accuracy
from tests.chat_server import (
    ChatServer,
    holding_to_the_schema,
    number_in,
    refuses,
    rightly,
    says,
)
from tests.helpers import one_line, printed_command, searched
from tests.scores import scored

STRUCTURED = holding_to_the_schema(rightly)
LABELS = {"type": "string", "enum": ["even", "odd"]}


def write_tickets(numbers):
    rows = "".join(f"ticket {n},{'odd' if n % 2 else 'even'}\n" for n in numbers)
    Path("t.csv").write_text(f"text,label\n{rows}")


@pytest.fixture(autouse=True)
def tickets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tickets(range(1, 41))


@pytest.fixture
def serve():
    started = []
    yield lambda *how: started.append(ChatServer(*how)) or started[-1]
    for server in started:
        server.stop()


@pytest.fixture
def evaluate(cli):
    """Evaluates each server, under the name that it is given by."""

    def call(*options, task="t.csv", **servers):
        endpoints = [word for server in servers.values() for word in ("--endpoint", server.url)]
        return cli("evaluate", *servers, "--task", task, *endpoints, *options)

    return call


@pytest.fixture
def compare(cli, db):
    """Compares the evaluated models a and b, of which a is the faster."""

    def call(*options):
        library = Library()
        for name, slots in (("a", 16), ("b", 8)):
            if not library.has_run(name):
                setup = next(x.setup for x in library.evaluations().values() if x.model == name)
                add_run(db, replace(searched(slots, model=name), setup=setup))
        return cli("compare", "a", "b", "--task", "t.csv", *options)

    return call


def wrongly(body):
    return says("even" if number_in(body) % 2 else "odd")


def refusing_schemas(body):
    return refuses(400, "Bad request.") if "response_format" in body else rightly(body)


def named(model, reply):
    return reply[0], reply[1] | {"model": model}


def first_request(cli, *options, task="t.csv"):
    return cli("evaluate", "--task", task, "--preview", "--json", *options).json["first_request"]


def schema_in(request):
    return request["response_format"]["json_schema"]["schema"]


def test_labels_are_asked_for_as_structured_output_and_that_is_recorded(evaluate, serve):
    server = serve(STRUCTURED)
    (found,) = evaluate("--json", a=server).json["evaluations"]
    assert (found["correct"], found["structured_output"], found["warnings"]) == (40, True, [])
    assert all(schema_in(body)["properties"] == {"label": LABELS} for body in server.bodies)
    asked = len(server.bodies)
    (exact,) = evaluate("--json", "--scorer", "exact", a=server).json["evaluations"]
    assert (exact["correct"], len(server.bodies)) == (40, asked)


def test_the_users_own_wording_goes_as_written_unless_they_choose(cli):
    turns = [{"role": "user", "content": "ticket 1"}]
    rows = [{"messages": turns, "label": label} for label in ("odd", "even")]
    Path("chat.jsonl").write_text("\n".join(map(json.dumps, rows)))
    own_format = '{"response_format": {"type": "json_object"}}'
    assert "response_format" not in first_request(cli, task="chat.jsonl")
    assert "response_format" not in first_request(cli, "--instruction", "Say.")
    assert "response_format" not in first_request(cli, "--free-text")
    kept = first_request(cli, "--extra-body", own_format)["response_format"]
    assert kept == {"type": "json_object"}
    chosen = first_request(cli, "--instruction", "Say.", "--structured-output")
    assert schema_in(chosen)["properties"] == {"label": LABELS}
    both = ("--extra-body", own_format, "--structured-output")
    assert (
        "only be asked in free text" in cli("evaluate", "--task", "t.csv", "--preview", *both).err
    )


def test_a_json_task_asks_for_its_fields_with_their_date_and_number_formats(cli):
    answers = [
        {"due": "2026-03-05", "total": 9.5, "lines": 2, "zip": "01234", "tags": ["a"]},
        {"due": "2026-11-30", "total": 12, "lines": 1, "zip": None, "tags": []},
    ]
    rows = [{"input": f"invoice {n}", "expected": answer} for n, answer in enumerate(answers)]
    Path("j.jsonl").write_text("\n".join(map(json.dumps, rows)))
    request = first_request(cli, task="j.jsonl")
    assert schema_in(request)["properties"] == {
        "due": {"type": "string", "format": "date"},
        "total": {"type": "number"},
        "lines": {"type": "integer"},
        "zip": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "tags": {"type": "array", "items": {"type": "string"}},
    }
    assert request["response_format"]["json_schema"]["strict"]
    assert "YYYY-MM-DD" in request["messages"][0]["content"]
    own = {"type": "object", "required": ["due"]}
    sent = first_request(cli, "--schema", json.dumps(own), task="j.jsonl")["response_format"]
    assert (sent["json_schema"]["schema"], sent["json_schema"]["strict"]) == (own, False)


@pytest.mark.parametrize(("reply", "said"), [(refusing_schemas, "refuses"), (rightly, "ignores")])
def test_if_one_server_cannot_give_it_all_are_asked_in_free_text(evaluate, serve, reply, said):
    able, unable = serve(STRUCTURED), serve(reply)
    found = evaluate("--json", a=able, b=unable).json
    for evaluation in found["evaluations"]:
        assert (evaluation["correct"], evaluation["structured_output"]) == (40, False)
    assert [evaluation["warnings"] for evaluation in found["evaluations"]] == [
        [f"It was asked in free text, because {server} {said} structured output."]
        for server in ("another model's server", "its server")
    ]
    assert found["differences"][0]["items"] == 40
    assert sum("response_format" in body for body in able.bodies) == 1
    unable.stop()
    assert evaluate("--json", "--scorer", "exact", b=unable).json["evaluations"][0]["correct"] == 40


def test_a_schema_that_would_stop_a_model_thinking_is_not_used(evaluate, serve):
    def thinks_only_when_free(body):
        if "response_format" in body:
            return STRUCTURED(body)
        return says("odd", reasoning="let me think about it for a while")

    result = evaluate("--thinking", "on", a=serve(thinks_only_when_free))
    assert "stops a model from thinking" in one_line(result.out)


@pytest.mark.parametrize("is_able", [True, False])
def test_the_benchmark_is_asked_in_the_same_way_as_the_evaluation(cli, serve, is_able):
    def reply(body):
        if "ticket" not in str(body.get("messages")):
            return says("Hello there")
        return STRUCTURED(body) if is_able else refusing_schemas(body)

    server = serve(reply)
    load = ("--concurrency", 1, "--requests", 3, "--limit", 5)
    (run,) = cli("measure", "a", "--endpoint", server.url, "--task", "t.csv", *load, "--json").json
    timed = [body for body in server.bodies if body["stream"] and "ticket" in str(body)]
    assert {"response_format" in body for body in timed} == {is_able}
    assert run["evaluation"]["structured_output"] is is_able
    options = TaskOptions(name="t.csv", limit=5, structured_output=is_able)
    expected, _ = tasks.as_workload(*tasks.task_from(options))
    assert Library().load(run["id"]).workload.upload == expected.upload


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_models_that_were_asked_in_different_ways_are_not_paired(
    cli, evaluate, compare, serve, order
):
    servers = {"a": serve(STRUCTURED), "b": serve(rightly)}
    for name in order:
        evaluate(**{name: servers[name]})
    assert compare("--json").json["differences"] == [None]
    command = printed_command(compare().out, "evaluate")
    assert (command[1], "--free-text" in command) == ("a", True)
    cli(*command)
    assert compare("--json").json["differences"][0]["items"] == 40


@pytest.mark.parametrize("options", [(), ("--limit", 10)])
def test_an_endpoint_is_asked_again_and_its_old_marks_are_not_used(
    evaluate, compare, serve, options
):
    changed, other = serve(STRUCTURED), serve(STRUCTURED)
    evaluate(a=changed, b=other)
    evaluate("--scorer", "exact", a=changed, b=other)
    changed.reply = holding_to_the_schema(wrongly)
    assert evaluate("--json", *options, a=changed).json["evaluations"][0]["correct"] == 0
    exact = next(x.id for x in Library().evaluations().values() if x.task.scoring.scorer == "exact")
    assert compare("--json").json["a"]["accuracy"]["value"] == 0
    on_exact = compare("--json", "--task", exact).json["a"]["accuracy"]
    assert on_exact is None if options else on_exact["value"] == 0


def test_marks_on_any_task_are_dropped_once_the_endpoint_names_another_model(
    evaluate, compare, serve
):
    server = serve(lambda body: named("v1", rightly(body)))
    evaluate(a=server, b=serve(rightly))
    server.reply = lambda body: named("v2", rightly(body))
    evaluate("--instruction", "Another.", "--limit", 2, a=server)
    assert compare("--json").json["a"]["accuracy"] is None


@pytest.mark.parametrize("again", [("resume",), ("evaluate", "a", "--limit", 15)])
def test_an_evaluation_stops_when_the_replies_name_another_model(cli, evaluate, serve, again):
    def reply(body):
        if len(server.bodies) == 21:
            time.sleep(2 * BATCH_S)  # so that the answers so far are stored
        if len(server.bodies) <= 20:
            return named("v1", rightly(body))
        return named("v2", wrongly(body))

    server = serve(reply)
    result = evaluate("--concurrency", 1, a=server)
    assert result.status == 2
    assert "named v1, and now name v2" in one_line(result.err)
    (stored,) = (x for x in Library().evaluations().values() if not x.built_in)
    assert stored.state == "incomplete"
    assert len(Library().score(stored.id).marks) == 19  # one request was the trial
    where = () if again == ("resume",) else ("--task", "t.csv", "--endpoint", server.url)
    assert cli(*again, *where, "--json").json["evaluations"][0]["correct"] == 0


def test_a_judge_that_changes_part_way_marks_everything_again(cli, evaluate, serve):
    def reply(body):
        if len(judge.bodies) == 21:
            time.sleep(2 * BATCH_S)
        is_first = len(judge.bodies) <= 20
        return named("j1" if is_first else "j2", says("Correct." if is_first else "Incorrect."))

    judge = serve(reply)
    assert "now name j2" in evaluate(*judged_by(judge), "--concurrency", 1, a=serve(rightly)).err
    assert cli("resume", "--json").json["evaluations"][0]["wrong"] == 40


def test_old_answers_do_not_serve_another_file_or_outlive_a_change_of_format(
    evaluate, compare, serve
):
    changed = serve(STRUCTURED)
    evaluate("--free-text", a=changed, b=serve(a_little_wrong))
    changed.reply = holding_to_the_schema(wrongly)
    Path("part.csv").write_text("".join(Path("t.csv").read_text().splitlines(True)[:31]))
    (part,) = evaluate("--json", "--free-text", task="part.csv", a=changed).json["evaluations"]
    assert part["correct"] == 0
    evaluate(a=changed)
    assert compare("--json", "--priority", "quality").json["winner"] is None


def test_a_new_models_marks_are_not_set_beside_the_old_models_speed(cli, db, evaluate, serve):
    server = serve(lambda body: named("v1", rightly(body)))
    evaluate(a=server, b=serve(rightly))
    for made in (x for x in Library().evaluations().values() if not x.built_in):
        run = searched(16 if made.model == "a" else 8, model=made.model)
        add_run(db, replace(run, setup=made.setup, created_at=datetime.now(UTC)))
    words = ("compare", "a", "b", "--task", "t.csv", "--json")
    assert cli(*words).json["winner"] == "a"
    server.reply = lambda body: named("v2", rightly(body))
    assert "name another model than they used to" in one_line(evaluate(a=server).out)
    found = cli(*words).json
    assert (found["winner"], found["a"]["servers"]) == (None, None)
    assert "its speed may be that of the earlier one" in found["verdict"]

    server.reply = lambda body: named("v3", rightly(body) if "ticket" in str(body) else says("Hi"))
    load = ("--task", "t.csv", "--concurrency", 1, "--requests", 3, "--json")
    (run,) = cli("measure", "a", "--endpoint", server.url, *load).json
    assert "earlier one" not in cli("compare", run["id"], *words[2:]).json["verdict"]


def test_the_advice_after_an_evaluation_leads_to_a_cost_on_the_task(cli, evaluate, serve):
    def reply(body):
        return STRUCTURED(body) if "ticket" in str(body.get("messages")) else says("Hello there")

    evaluate(a=serve(reply), b=serve(reply))
    words = ("compare", "a", "b", "--task", "t.csv")
    for command in one_line(cli(*words).err).partition("To measure it: ")[2].split(" && "):
        arguments = printed_command(command, "measure")
        assert cli(*arguments, "--concurrency", 1, "--requests", 3).status == 0
    assert {run.workload.name for run in Library().runs().values() if not run.built_in} == {"t.csv"}
    assert cli(*words, "--json").json["a"]["accuracy"]["value"] == 1


@pytest.mark.usefixtures("nothing_left_running")
def test_a_checkpoint_that_thinks_with_no_parser_is_asked_in_free_text(cli, stand_in):
    options = ("--task", "t.csv", "--limit", 2, "--thinking", "on", "--json")
    (found,) = cli("evaluate", stand_in("m"), *options).json["evaluations"]
    assert not found["structured_output"]
    assert "stops a model from thinking" in found["warnings"][0]


def test_a_schema_allows_every_expected_answer_and_the_limit_leaves_room_for_its_nulls(cli):
    answers = [{}, *({f"slot_number_{n}": "x"} for n in range(55))]
    rows = [{"input": f"note {n}", "expected": answer} for n, answer in enumerate(answers)]
    Path("j.jsonl").write_text("\n".join(map(json.dumps, rows)))
    request = first_request(cli, task="j.jsonl")
    all_null = dict.fromkeys(schema_in(request)["properties"])
    jsonschema.validate(all_null, schema_in(request))
    assert request["max_tokens"] >= len(json.dumps(all_null))


def test_the_preview_points_out_a_misspelt_label_and_one_that_the_instruction_lacks(cli):
    rows = [f"ticket {n},{label}" for n, label in enumerate(["billing", "refund"] * 5 + ["biling"])]
    Path("t.csv").write_text("\n".join(["text,label", *rows]))
    said = cli(
        "evaluate", "--task", "t.csv", "--preview", "--instruction", "Billing or refund?"
    ).out
    assert 'Only one row has the label "biling". Correct it if you meant "billing".' in said
    assert "The instruction lists other labels, but not biling." in said


def test_repeated_rows_get_the_intervals_of_the_distinct_ones(cli, evaluate, serve, tmp_path):
    write_tickets([*range(1, 21)] * 10)
    worse = serve(lambda body: wrongly(body) if number_in(body) <= 2 else rightly(body))
    found = evaluate("--json", a=serve(rightly), b=worse).json
    (gap,), of_twenty = found["differences"], paired(2, 0, 20)
    assert (gap["low"], gap["high"]) == pytest.approx((of_twenty.low, of_twenty.high))
    assert gap["low"] < 0
    second = found["evaluations"][1]
    assert tuple(second["accuracy"].values()) == pytest.approx(proportion(18, 20))
    assert cli("export", second["id"], "--output", "marks.sizeup").status == 0
    elsewhere = Library(tmp_path / "other.sqlite")
    sizeup.Store(elsewhere.path).import_("marks.sizeup")
    assert elsewhere.score(second["id"]).marked == 20


def test_many_copies_of_one_row_do_not_outweigh_the_rest(evaluate, serve):
    write_tickets([*range(1, 41), *[1] * 100])
    (found,) = evaluate("--json", a=serve(a_little_wrong)).json["evaluations"]
    assert (found["correct"], found["items"], found["unasked"]) == (28, 40, 0)


def chatty(body):
    """Right whenever it is held to the schema, and otherwise names no label in half its answers."""
    if "response_format" in body:
        return STRUCTURED(body)
    return says("Hard to say!") if number_in(body) <= 20 else rightly(body)


def long_winded(body):
    return says("Let me see", "length") if body["max_tokens"] < 100 else rightly(body)


def a_little_wrong(body):
    return wrongly(body) if number_in(body) <= 12 else rightly(body)


@pytest.mark.parametrize(
    "rule",
    [
        ("--priority", "quality"),
        ("--min-accuracy", 85),
        ("--tolerated-loss", 10),
        ("--peak-rps", 1, "--price", 100),
    ],
)
@pytest.mark.parametrize(
    ("reply", "option"), [(chatty, "--structured-output"), (long_winded, "--max-tokens")]
)
def test_no_winner_hangs_on_unread_answers_and_the_remedy_settles_it(
    cli, evaluate, compare, serve, rule, reply, option
):
    if reply is long_winded:
        reply = holding_to_the_schema(reply)
    rival = serve(holding_to_the_schema(a_little_wrong))
    said = evaluate("--instruction", "Odd or even?", a=serve(reply), b=rival).out
    assert "cannot tell which is more accurate" in one_line(said)
    assert option in said
    found = compare("--json", *rule).json
    assert (found["outcome"], found["winner"]) == (
        "not_enough_evidence",
        None,
    )
    assert "Ask again with" in found["verdict"]
    for command in found["evaluate_commands"]:
        assert cli(*printed_command(command, "evaluate")).status == 0
    assert compare("--json", *rule).json["winner"] == "a"


def test_the_remedy_times_the_new_requests_where_the_task_was_the_workload(cli, serve):
    def greeting_or(reply):
        return serve(lambda body: reply(body) if "ticket" in str(body) else says("Hello there"))

    endpoints = [word for x in (chatty, STRUCTURED) for word in ("--endpoint", greeting_or(x).url)]
    load = ("--concurrency", 1, "--requests", 3)
    runs = cli("measure", "a", "b", *endpoints, "--task", "t.csv", "--free-text", *load, "--json")
    words = ("--task", "t.csv", "--priority", "quality", "--sla", "none", "--json")
    commands = cli("compare", *(run["id"] for run in runs.json), *words).json["evaluate_commands"]
    again = [cli(*printed_command(command, "measure"), "--json").json[0] for command in commands]
    found = cli("compare", *(run["id"] for run in again), *words).json
    assert [found[side]["accuracy"]["value"] for side in "ab"] == [1, 1]
    before = cli("compare", *(run["id"] for run in runs.json), *words).json
    assert [before[side]["accuracy"] for side in "ab"] == [None, None]  # timed in free text


def test_unread_answers_that_cannot_change_the_result_withhold_nothing(evaluate, compare, serve):
    hopeless = serve(lambda body: says("Hm.") if number_in(body) <= 3 else wrongly(body))
    assert "a is better than b" in evaluate(a=serve(rightly), b=hopeless).out
    assert compare("--json", "--priority", "quality").json["winner"] == "a"


def test_a_pipeline_is_not_failed_for_answers_that_sizeup_could_not_read(evaluate, compare, serve):
    evaluate("--free-text", a=serve(rightly), b=serve(chatty))
    assert "unreadable or cut-off answers could change" in one_line(str(compare("--fail-if-worse")))


def test_no_sentence_claims_a_lead_that_unread_answers_could_undo(evaluate, compare, serve):
    evaluate("--free-text", a=serve(chatty), b=serve(rightly))
    said = one_line(compare("--full").out)
    assert "Choose a." in said
    assert "50.0 points" not in said


@pytest.mark.parametrize(
    ("baseline", "trial"),
    [("1" * 300, "1" * 200 + "c" * 100), ("1" * 200 + "c" * 100, "1" * 200 + "0" * 100)],
)
def test_a_tuning_does_not_decide_on_cut_off_answers(baseline, trial):
    why_not = lost_accuracy(scored(baseline), scored(trial), TuningScope(tolerated_loss_pts=2))
    assert "unreadable or cut off" in why_not


def judged_by(judge):
    return "--scorer", "judge", "--judge", "j", "--judge-endpoint", judge.url


def test_the_judge_is_asked_for_structured_output_unless_it_refuses(evaluate, serve):
    verdict = says(json.dumps({"reason": "It matches.", "verdict": "correct"}))
    able = serve(lambda body: verdict)
    unable = serve(lambda body: refuses(400) if "response_format" in body else says("Correct."))
    for judge, warnings in ((able, 0), (unable, 1)):
        (found,) = evaluate("--json", *judged_by(judge), a=serve(STRUCTURED)).json["evaluations"]
        assert (found["correct"], len(found["warnings"])) == (40, warnings)
    assert schema_in(able.bodies[0])["properties"]["verdict"]["enum"] == ["correct", "incorrect"]
    assert "j, refuses structured output" in found["warnings"][0]


def test_a_judge_whose_replies_cannot_be_read_is_named_and_quoted(evaluate, serve):
    judge = serve(lambda body: says("What a lovely ticket!"))
    result = evaluate(*judged_by(judge), a=serve(STRUCTURED))
    said = one_line(result.out + result.err)
    assert "gave no clear verdict on 40" in said
    assert "What a lovely ticket!" in said
    assert "Evaluate again" not in said
    assert "sizeup resume" not in said
