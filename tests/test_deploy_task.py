"""A run with a task: the request that earned its accuracy, its check and its repeat command."""

import json
import shlex

import pytest

INSTRUCTION = "Name the topic.\nSay 'one' word, at $0."
EXTRA = '{"user":"team-secret"}'
TASK = ("--task", "tickets.csv", "--instruction", INSTRUCTION, "--extra-body", EXTRA)
STEP = ("--concurrency", 2, "--requests", 6)


@pytest.fixture(autouse=True)
def tickets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"private ticket {n},{('even', 'odd')[n % 2]}\n" for n in range(8))
    (tmp_path / "tickets.csv").write_text(f"text,label\n{rows}")


def printed_command(cli, run_id):
    shown = cli("runs", run_id).out
    return shlex.split(shown[shown.index("sizeup measure") :].partition("\n\n")[0])[1:]


@pytest.mark.parametrize(
    "options", [("--limit", 5), ("--workload", "short", "--seed", 3), ("--max-tokens", 9)]
)
def test_the_repeat_command_and_the_check_send_what_the_run_sent(cli, stand_in, ruler, options):
    model = stand_in("model")
    (run,) = cli("measure", model, *TASK, *options, *STEP, "--json").json
    url = ruler("serve", model)
    found = cli("deploy", run["id"], "--port", url.rpartition(":")[2], "--json").json
    for command in (printed_command(cli, run["id"]), [*shlex.split(found["check"])[1:], *STEP]):
        result = cli(*command, "--json")
        assert result.status == 0, result.err
        (again,) = result.json
        assert again["workload"] == run["workload"]
        assert again["evaluation"]["items"] == run["evaluation"]["items"]


def test_the_request_is_the_scored_one_without_any_ticket(cli, stand_in):
    (run,) = cli("measure", stand_in("model"), *TASK, "--max-tokens", 9, *STEP, "--json").json
    result = cli("deploy", run["id"], "--json")
    assert result.json["evaluation"] == run["evaluation"]["id"]
    assert result.json["request"] == {
        "model": run["setup"]["checkpoint"],
        "messages": [{"role": "user", "content": f"{INSTRUCTION}\n\nYOUR INPUT"}],
        "temperature": 0,
        "max_tokens": 9,
        "user": "team-secret",
        "repetition_penalty": 1,
    }
    assert json.loads(shlex.split(result.json["curl"])[-1]) == result.json["request"]
    assert "private ticket" not in result.out
    assert "team-secret" not in result.json["text"]


def test_a_separate_evaluation_gives_the_request_with_its_system_prompt(cli, stand_in, tmp_path):
    system = {"role": "system", "content": "You sort tickets."}
    lines = (
        {"messages": [system, {"role": "user", "content": f"private {n}"}], "expected": "ab"[n % 2]}
        for n in range(4)
    )
    (tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, lines)))
    model = stand_in("model")
    (run,) = cli("measure", model, *STEP, "--json").json
    assert cli("deploy", run["id"], "--json").json["request"] is None
    (first,) = cli("evaluate", model, "--task", "chat.jsonl", "--json").json["evaluations"]
    cli("evaluate", model, *TASK)
    assert cli("deploy", run["id"], "--json").json["request"]["user"] == "team-secret"
    result = cli("deploy", run["id"], "--evaluation", first["id"])
    assert '"You sort tickets."}, {"role": "user", "content": "YOUR INPUT"}]' in result.out
    assert "not an evaluation of" in cli("deploy", run["id"], "--evaluation", "other").err


def test_a_run_whose_task_stayed_behind_gets_no_command_for_another_workload(
    cli, stand_in, monkeypatch, tmp_path
):
    (run,) = cli("measure", stand_in("model"), *TASK, *STEP, "--json").json
    for bundle, options in {"bare.sizeup": (), "whole.sizeup": ("--with-prompts",)}.items():
        assert cli("export", "-o", bundle, "--with-locations", *options).status == 0
    monkeypatch.setenv("SIZEUP_STORE", str(tmp_path / "other.sqlite"))
    cli("import", "bare.sizeup")
    assert "sizeup measure" not in cli("runs", run["id"]).out
    assert "--workload api --input-tokens" in cli("deploy", run["id"], "--json").json["check"]
    monkeypatch.setenv("SIZEUP_STORE", str(tmp_path / "third.sqlite"))
    cli("import", "whole.sizeup")
    assert INSTRUCTION in printed_command(cli, run["id"])
