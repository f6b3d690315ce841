"""--header and --ca-file reach the endpoint that they are meant for, and nothing else."""

# ruff: noqa: F401, F811 (pytest finds imported fixtures by name)

import gzip
import json
import shlex
from pathlib import Path

import pytest
from msgspec.structs import replace

import sizeup
from bench.compare.report.evidence_wording import describe_evidence, why_no_evidence
from bench.core.candidate import Candidate, CandidateSpec
from bench.core.evidence import Evidence, HostedApi, Missing, ServedModel
from bench.core.run import to_json
from bench.service import benchmark_plan, task_choice
from bench.service.library import Library
from bench.service.model_evidence import model_candidates, runs_of_model
from bench.service.resolver import Selection, gpu_for, pinned_runs, resolve, select, workload_for
from tests.chat_server import refuses, says, streams
from tests.company_network import private_authority
from tests.endpoint_fixtures import STEP, TASK, serve, tickets
from tests.test_keys import start_gateway

SECRET = 's3cret/"team"-token'
HEADER = ("--header", "X-Team=TEAM_TOKEN")


@pytest.fixture(autouse=True)
def secrets(monkeypatch, tmp_path):
    monkeypatch.setenv("TEAM_TOKEN", SECRET)
    monkeypatch.setenv("OTHER_TOKEN", "s3cret-other-token")
    yield
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return private_authority(tmp_path_factory.mktemp("authority"))


def seen(server, name="X-Team"):
    return {headers[name] for headers in server.headers_seen}


def judged_by(judge):
    return "--scorer", "judge", "--judge", "j", "--judge-endpoint", judge.url


def test_a_private_authority_is_trusted_only_when_it_is_named(cli, serve, authority):
    ca_file, tls = authority
    server = serve(tls=tls)
    for command, options in (("evaluate", TASK), ("measure", STEP)):
        result = cli(command, "m", "--endpoint", server.url, *HEADER, *options)
        assert (result.status, server.headers_seen) == (2, [])
        assert "certificate is not trusted" in result.err
        assert "--ca-file" in result.err
    result = cli("evaluate", "m", "--endpoint", server.url, *HEADER, "--ca-file", ca_file, *TASK)
    assert (result.json["evaluations"][0]["correct"], seen(server)) == (20, {SECRET})


def test_a_run_is_repeated_extended_and_benchmarked_again_with_both(cli, serve, authority):
    ca_file, tls = authority
    server = serve(lambda body: streams("a", "b"), tls=tls)
    Path("ca.pem").write_bytes(ca_file.read_bytes())
    given = ("--endpoint", server.url, *HEADER, "--ca-file", "ca.pem")
    (run,) = cli("measure", "m", *given, *STEP).json
    options = f"--header X-Team=TEAM_TOKEN --ca-file {Path('ca.pem').absolute()}"
    assert options in cli("runs", run["id"]).out
    (longer,) = cli("measure", "--extend", run["id"], "--budget", 1, "--json").json
    assert (longer["extends"], seen(server)) == (run["id"], {SECRET})
    library = Library()
    plan = benchmark_plan.plan(library, Selection((CandidateSpec(model="m", endpoint=server.url),)))
    assert plan.candidates[0].access == library.load(run["id"]).access
    Path("ca.pem").unlink()
    assert "cannot be read" in cli("measure", "--extend", run["id"], "--quick").err


def test_a_prediction_is_checked_with_the_runs_header(cli, monkeypatch):
    monkeypatch.setenv("LOGIN", "Bearer s3cret-a")
    with start_gateway("s3cret-a", "ruler", 20) as url:
        given = ("--endpoint", url, "--header", "Authorization=LOGIN")
        step = ("--workload", "short", "--concurrency", 8, "--requests", 40, "--json")
        (run,) = cli("measure", "ruler", *given, *step).json
        result = cli("predict", run["id"], "--rate", 20, "--requests", 5, "--measure", "--json")
    assert result.status == 0, result.err
    assert result.json["measured"]["steps"][0]["failed"] == 0


def test_resume_reads_the_variable_again(cli, serve, monkeypatch):
    server = serve(lambda body: refuses(401))
    assert cli("evaluate", "m", "--endpoint", server.url, *HEADER, *TASK).status == 2
    server.reply, server.headers_seen = lambda body: says("odd"), []
    monkeypatch.setenv("TEAM_TOKEN", "s3cret-new")
    assert (cli("resume").status, seen(server)) == (0, {"s3cret-new"})


@pytest.mark.usefixtures("nothing_left_running")
def test_python_takes_a_dict_and_a_path(serve, authority):
    ca_file, tls = authority
    server, header = serve(tls=tls), {"X-Team": "TEAM_TOKEN"}
    (found,) = sizeup.open().evaluate(
        "m", task="t.csv", endpoint=server.url, header=header, ca_file=ca_file
    )
    assert (found.accuracy.value, seen(server)) == (1, {SECRET})


def test_with_several_servers_each_header_must_say_whose_it_is(cli, serve):
    a, b, judge = serve(), serve(), serve(lambda body: says("Verdict: correct"))
    both = ("evaluate", "m", "m", "--endpoint", a.url, "--endpoint", b.url, *TASK)
    for words in (both, ("evaluate", "m", "--endpoint", a.url, *TASK, *judged_by(judge))):
        assert f"--header X-Team=VARIABLE@{a.url}" in cli(*words, *HEADER).err
    assert a.headers_seen == b.headers_seen == judge.headers_seen == []
    tied = (f"--header=X-Team=TEAM_TOKEN@{a.url}/v1", f"--header=X-Team=OTHER_TOKEN@{judge.url}")
    assert cli(*both, *judged_by(judge), *tied).status == 0
    assert [seen(a), seen(b), seen(judge)] == [{SECRET}, {None}, {"s3cret-other-token"}]


def test_a_printed_command_and_a_page_keep_the_judges_header_for_the_judge(cli, serve):
    a, b = serve(lambda body: says("odd")), serve(lambda body: says("even"))
    judge = serve(lambda body: says("Verdict: correct"))
    made = [cli("measure", "m", "--endpoint", x.url, *HEADER, *STEP).json[0]["id"] for x in (a, b)]
    tied = ("--header", f"X-Team=OTHER_TOKEN@{judge.url}", "--header", f"X-Team=TEAM_TOKEN@{a.url}")
    scored = cli("evaluate", "m", "--endpoint", a.url, *TASK, *judged_by(judge), *tied).json
    evaluation = scored["evaluations"][0]["id"]
    (command,) = cli("compare", *made, "--task", evaluation, "--json").json["evaluate_commands"]
    assert cli(*shlex.split(command)[1:]).status == 0
    assert (seen(b), seen(judge), len(judge.bodies)) == ({SECRET}, {"s3cret-other-token"}, 40)

    choice = task_choice.TaskChoice(evaluation)
    moved = choice.with_option("judge_endpoint", b.url)
    judges = [task_choice.task_of(Library(), one).scoring.judge for one in (choice, moved)]
    assert [len(one.access.headers) for one in judges] == [1, 0]


def test_the_shared_key_does_not_replace_an_authorization_header(cli, serve, monkeypatch):
    monkeypatch.setenv("SIZEUP_API_KEY", "s3cret-shared")
    server = serve()
    cli("evaluate", "m", "--endpoint", server.url, "--header", "authorization=TEAM_TOKEN", *TASK)
    assert {tuple(x.get_all("Authorization")) for x in server.headers_seen} == {(SECRET,)}


@pytest.mark.parametrize(("command", "options"), [("evaluate", TASK), ("measure", STEP)])
def test_a_value_that_the_server_repeats_is_not_shown(cli, serve, monkeypatch, command, options):
    monkeypatch.setenv("OTHER_TOKEN", "Basic s3cret")
    server = serve(lambda body: refuses(400, f"neither {SECRET} nor s3cret is known"))
    headers = (*HEADER, "--header", "X-Login=OTHER_TOKEN")
    result = cli(command, "m", "--endpoint", server.url, *headers, *options)
    assert "neither [key] nor [key] is known" in result.err


def test_a_value_in_an_answer_is_removed_unless_the_task_has_it(cli, serve, monkeypatch):
    monkeypatch.setenv("OTHER_TOKEN", "customer-support")
    Path("t.csv").write_text("text,label\n" + "a,customer-support\nb,sales\n" * 10)
    server = serve(lambda body: says(f"customer-support\n\n{SECRET}"))
    headers = (*HEADER, "--header", "X-Unit=OTHER_TOKEN")
    cli("evaluate", "m", "--endpoint", server.url, *headers, *TASK, "--answers", "a.jsonl")
    answer = json.loads(Path("a.jsonl").read_text().splitlines()[0])["answer"]
    assert answer == "customer-support\n\n[key]"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--header 'Authorization: Bearer s3cret'", "never the value itself"),
        ("--header X-Team=s3cret-token", "never the value itself"),
        ("--header X-Team=s3cret_token", "The variable for the header X-Team is not set"),
        ("--header X-Team=me@s3cret", "a server that this job does not use"),
        ("--header 'X Team=TEAM_TOKEN'", "a header's name"),
        ("--header X-Team=UNSET", "The variable for the header X-Team is not set"),
        ("--header X-Team=TWO_LINES", "holds a line break"),
        ("--header content-length=TEAM_TOKEN", "cannot set content-length"),
        ("--header Host=TEAM_TOKEN", "cannot set Host"),
        ("--header A=TEAM_TOKEN --header a=OTHER_TOKEN", "given twice"),
        ("--header Authorization=TEAM_TOKEN --api-key-env OTHER_TOKEN", "Give only one"),
        ("--ca-file t.csv", "holds no certificate"),
        ("--ca-file absent.pem", "cannot be read"),
    ],
)
def test_bad_input_is_refused_before_any_job(
    cli, db, serve, authority, monkeypatch, words, message
):
    monkeypatch.setenv("TWO_LINES", "s3cret\r\nX-Other: 1")
    result = cli("measure", "m", "--endpoint", serve(tls=authority[1]).url, *shlex.split(words))
    assert (result.status, db["jobs"].count, "s3cret" in result.err) == (2, 0, False)
    assert message in result.err


def test_an_engine_inherits_no_headers_variable(cli, serve, stand_in, tmp_path):
    engine, names = tmp_path / "engine" / "bin" / "vllm", tmp_path / "names"
    engine.write_text(engine.read_text().replace("exec ", f"env | cut -d= -f1 >> '{names}'\nexec "))
    judge = serve(lambda body: says("Verdict: correct"))
    options = (*TASK, *judged_by(judge), *HEADER, "--limit", 1, "--max-tokens", 4)
    assert cli("evaluate", stand_in("model"), *options).status == 0
    assert {"TEAM_TOKEN", "OTHER_TOKEN"} & set(names.read_text().split()) == {"OTHER_TOKEN"}


def test_links_and_bundles_name_no_variable_or_file_and_an_import_cannot(
    cli, serve, authority, tmp_path
):
    ca_file, tls = authority
    server = serve(lambda body: says("Verdict: correct"), tls=tls)
    given = ("--endpoint", server.url, *HEADER, "--ca-file", ca_file, "--task", "t.csv")
    made = cli("measure", "m", "n", *given, *judged_by(server), "--limit", 2, *STEP).json
    run_id, evaluation_id = made[0]["id"], made[0]["evaluation"]["id"]
    store = sizeup.open()
    link = to_json(store.compare(*(run["id"] for run in made), task=evaluation_id).snapshot)
    store.export("all.sizeup", with_prompts=True)
    bundle = gzip.decompress(Path("all.sizeup").read_bytes()).decode()
    assert not any(word in link + bundle for word in ("TEAM_TOKEN", "company-ca"))

    edited, access = json.loads(bundle), json.loads(to_json(Library().load(run_id).access))
    for run in edited["runs"]:
        run["access"] = access
    for whole in edited["evaluations"]:
        whole["evaluation"]["task"]["scoring"]["judge"]["access"] = access
    Path("edited.sizeup").write_bytes(gzip.compress(json.dumps(edited).encode()))
    sizeup.open(tmp_path / "other.sqlite").import_("edited.sizeup")
    other = Library(tmp_path / "other.sqlite")
    judge = other.evaluations()[evaluation_id].task.scoring.judge
    assert to_json([other.load(run_id).access, judge.access]) == "[{},{}]"
