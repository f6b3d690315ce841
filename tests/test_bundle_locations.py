"""A bundle names no endpoint, folder path, host or key variable, unless it is asked to."""

import gzip
import re

import pytest
from msgspec.structs import replace

import sizeup
from bench.compare.request import CompareRequest
from bench.compare.snapshot import freeze
from bench.core import catalogue
from bench.core.evaluation import Evaluation, EvaluationWithAnswers, Mark, MarkedReply, Reply
from bench.core.option_groups import TaskOptions
from bench.core.run import to_json
from bench.core.setups import EngineSettings, Setup
from bench.core.task import Judge, Scoring
from bench.core.tuning import Trial, Tuning, TuningRole
from bench.formats.locations import Scrubber
from bench.formats.tasks import ParsedTask, read_task
from bench.service import comparisons, hosted_apis, runs, tasks
from bench.service.library import Library
from benchmarks.app import App, Visitor
from tests.helpers import P99_300, searched

PRIVATE = re.compile(rb"acme\w*|10\.9\.8\.7", re.IGNORECASE)
URLS = {"one": "https://one.acme.invalid:8443/acmeteam", "two": "http://two.acme.invalid"}
FOLDERS = {"left": "/srv/acme left/final", "right": "/srv/acmeright/final"}
TEMPLATE = "--chat-template=/home/acmeuser/chat.jinja"
TASK = read_task("t.csv", b"text,label\n" + b"".join(b"t%d,%d\n" % (n, n % 2) for n in range(20)))
ON_THE_TASK = CompareRequest(names=(*URLS, *FOLDERS), task="one-eval")


def at_endpoint(name):
    url = URLS[name]
    setup = Setup(endpoint=url, served_name="chat", checkpoint="/acmedisk/chat", gpu="RTX 3090")
    host = url.split("/")[2]
    return "chat", setup, (f"{url}/v1/models failed.", f"{host} hung up at 10.9.8.7:443.")


def from_folder(name):
    folder, arguments = FOLDERS[name], (TEMPLATE,)
    setup = Setup(
        checkpoint=folder,
        revision="files-1",
        settings=EngineSettings(engine_args=arguments),
        command=("vllm", "serve", folder, "--host", "127.0.0.1", *arguments),
        environment=("CUDA_HOME=/opt/acmecuda", "VLLM_CPU_KVCACHE_SPACE=2"),
        host="acmenode",
        gpu="RTX 3090",
    )
    return folder, setup, (f"{folder}/config.json is odd on acmenode.", "See /var/acme/job.log.")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Two endpoints that serve one name, and two folders that end alike. Each has its own score."""
    monkeypatch.chdir(tmp_path)
    judge = Judge("/acmedisk/judge", "https://judge.acme.invalid", "ACME_JUDGE_KEY")
    task = replace(TASK.task, scoring=Scoring(scorer="judge", judge=judge))
    places = {name: at_endpoint(name) for name in URLS} | {x: from_folder(x) for x in FOLDERS}
    for wrong, (name, (model, setup, warnings)) in enumerate(places.items()):
        steps = [replace(x, host=setup.host, warnings=warnings) for x in searched().steps]
        run = replace(searched(), id=name, model=model, setup=setup, steps=tuple(steps), seed=1)
        run = replace(run, workload=catalogue.workloads()["api"], warnings=warnings)
        answers = [
            MarkedReply(n, Reply("x"), Mark("correct" if n > wrong else "wrong"))
            for n in range(1, 20)
        ]
        answers.append(MarkedReply(20, Reply(error=warnings[0]), Mark("failed", judge.endpoint)))
        scored = Evaluation(
            id=f"{name}-eval", model=model, task=task, setup=setup, warnings=warnings
        )
        tuned = []
        if name == "left":
            run = replace(run, part_of=TuningRole("tuning", "baseline", 9))
            trial = Trial(settings=setup.settings, why="The baseline.", failure=warnings[0])
            tuning = Tuning(
                id="tuning", model=model, workload=run.workload, sla=P99_300, budget_s=9
            )
            tuned = [replace(tuning, trials=(trial,), baseline=name, best=name, notes=warnings)]
        runs.add(
            Library(), [run], [], [EvaluationWithAnswers(scored, tuple(answers), TASK.items)], tuned
        )
    with Library().open() as db, db.conn:  # as measured here, since an import drops it
        db.execute("UPDATE runs SET document = json_set(document, '$.api_key_env', 'ACME_KEY')")
    return sizeup.open()


def contents(path="b.sizeup"):
    with gzip.open(path) as file:
        return file.read()


def correct(store):
    found = comparisons.compare(Library(store.path), ON_THE_TASK).question
    return [entrant.score.count("correct") for entrant in found.candidates]


@pytest.mark.parametrize("options", [(), ("--with-prompts",)])
def test_a_bundle_names_no_place(cli, home, options):
    assert cli("export", "-o", "b.sizeup", *options).status == 0
    assert PRIVATE.findall(contents()) == []
    assert b'"tunings":[{"id":"tuning"' in contents()


def test_places_are_kept_when_asked_for(cli, home):
    cli("export", "-o", "b.sizeup", "--with-locations")
    home.export("python.sizeup", with_locations=True)
    assert contents() == contents("python.sizeup")
    assert all(x.encode() in contents() for x in (*URLS.values(), *FOLDERS.values(), TEMPLATE))


def test_a_link_names_no_place(home):
    question = comparisons.compare(Library(), ON_THE_TASK).question
    # Folders that end alike keep one more part, so that readers can tell them apart.
    shared = re.sub(r"acme ?(left|right)/", "", to_json(freeze(question)))
    assert PRIVATE.findall(shared.encode()) == []


def test_runs_stay_apart_and_keep_their_evaluations_across_bundles(home):
    there = sizeup.open("there.sqlite")
    for name in (*URLS, *FOLDERS):
        home.export("b.sizeup", name)
        there.import_("b.sizeup")
    assert correct(there) == correct(home) == [19, 18, 17, 16]
    there.export("again.sizeup")
    third = sizeup.open("third.sqlite")
    third.import_("again.sizeup")
    home.export("full.sizeup", with_prompts=True, with_locations=True)
    third.import_("full.sizeup")
    assert correct(third) == [19, 18, 17, 16]


@pytest.mark.parametrize("with_prompts", [False, True])
def test_a_bundle_goes_back_into_its_own_store(home, with_prompts):
    before = Library().load_all([*URLS, *FOLDERS])
    home.export("b.sizeup", with_prompts=with_prompts)
    assert len(home.import_("b.sizeup").already_here) == 8
    assert Library().load_all([*URLS, *FOLDERS]) == before
    home.delete("two", for_good=True)
    home.delete("right-eval")
    home.import_("b.sizeup")
    assert (correct(home), Library().load("two").setup) == ([19, 18, 17, 16], before[1].setup)


@pytest.mark.parametrize(
    "text",
    [
        "The server has no /metrics, and /v1/models lists nothing.",
        "Qwen/Qwen3-8B made 12.5 req/s on vLLM 0.32.0, in and/or out.",
        "It still wrote </think> on 12/03/2026.",
    ],
)
def test_a_sentence_with_no_place_in_it_is_left_alone(text):
    assert Scrubber(None, None, None).sentence(text) == text


@pytest.fixture
def elsewhere(home, tmp_path, monkeypatch):
    home.export("b.sizeup", with_prompts=True)
    monkeypatch.setenv("SIZEUP_STORE", str(tmp_path / "there.sqlite"))
    sizeup.open().import_("b.sizeup")


@pytest.mark.parametrize("name", ["one", "right"])
def test_a_run_whose_place_is_hidden_is_not_measured_again(cli, elsewhere, name):
    refused, shown = cli("measure", "--extend", name), cli("runs", name)
    assert (refused.status, "sizeup measure" in shown.out) == (2, False)
    setup = Library().load(name).setup
    typed = ["chat", "--endpoint", setup.endpoint] if setup.endpoint else [setup.checkpoint]
    for said in (refused.err, shown.out, cli("measure", *typed).err):
        assert "was left out of its bundle" in " ".join(said.split())


def test_a_fuller_bundle_brings_the_place_back_once_the_run_is_deleted(home, elsewhere):
    there = sizeup.open()
    there.delete("one")
    there.delete("one-eval")
    home.export("full.sizeup", with_prompts=True, with_locations=True)
    there.import_("full.sizeup")
    assert (Library().load("one").setup.endpoint, correct(there)) == (URLS["one"], correct(home))


def test_the_page_compares_such_runs_and_says_why_it_cannot_measure_them(elsewhere, tmp_path):
    with App(tmp_path / "app.log").start() as app:
        for query in ("a=one&b=right&task=classification&tab=Set-up", "a=one&b=two"):
            with Visitor(app.url, query=query) as page:
                assert ("left out of its bundle" in page.text, page.has_error) == (True, False)


def test_a_hosted_api_keeps_its_list_price(cli, tmp_path):
    setup = Setup(endpoint="https://api.openai.com", served_name="gpt-4o-mini")
    runs.add(Library(), [replace(searched(), setup=setup)])
    cli("export", "-o", tmp_path / "b.sizeup")
    there = Library(tmp_path / "there.sqlite")
    (run,) = runs.import_files(there, [tmp_path / "b.sizeup"], None, None, False).added
    assert b"openai.com" not in contents(tmp_path / "b.sizeup")
    assert hosted_apis.listed_as(run) == "openai/gpt-4o-mini"


def test_an_imported_task_with_other_options_no_longer_pairs_with_its_marks():
    read = ParsedTask(replace(TASK.task, stated_key="from-a-bundle"), TASK.items)
    assert tasks.with_options(read, TaskOptions(limit=5)).key == "from-a-bundle"
    assert tasks.with_options(read, TaskOptions(scorer="exact")).key != "from-a-bundle"
