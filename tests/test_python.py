"""`import sizeup`."""

import inspect
import re
import subprocess
import sys
from threading import Thread

import numpy as np
import plotly.graph_objects as go
import pytest
import typer
from msgspec.structs import replace

import sizeup
from bench.cli import application
from bench.core.paths import ROOT
from bench.store import jobs, runs
from tests.helpers import reported
from tests.jobs import ended

MODELS = ("mistral-7b", "gemma-2-9b")


def test_the_examples_in_the_docs_run_and_give_what_they_say(ruler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "python.md").read_text().replace("http://localhost:8000", ruler())
    names, checked = {}, 0
    for block in re.findall(r"```python\n(.*?)```", page.replace("my-model", "ruler"), re.S):
        exec(block, names)
        for code, value in re.findall(r"^(\S.*?)  # (.+)$", block, re.M):
            assert repr(eval(code, names)) == value
            checked += 1
    assert checked > 5


def test_a_comparison_is_the_commands(cli):
    options = {
        "sla": "ttft:p99<=300ms",
        "peak_rps": np.float64(50),
        "price": 100,
    }
    names = ("api-1-mistral-7b", "api-1-gemma-2-9b")
    found = sizeup.open().compare(*names, **options)
    words = [part for name, x in options.items() for part in (f"--{name.replace('_', '-')}", x)]
    assert found.to_dict() == cli("compare", *names, *words, "--json").json
    assert (found.winner.model, found.candidates[1].headroom_ms) == ("Mistral 7B", 31)
    assert found.to_frame()["monthly_cost"].to_dict() == {"Mistral 7B": 300, "Gemma 2 9B": 400}
    assert all(go.Figure(one.to_dict()).layout.title.text for one in found.figures().values())


def test_every_command_is_a_method_with_its_options():
    commands = typer.main.get_command(application()).commands
    covered = {"serve", "install-engine"}
    methods = {name.rstrip("_").replace("_", "-") for name in vars(sizeup.Store)}
    assert set(commands) - covered <= methods
    for name in ("measure", "predict"):
        options = {parameter.name for parameter in commands[name].params}
        keywords = inspect.signature(getattr(sizeup.Store, name)).parameters
        assert options - set(keywords) <= {"run", "as_json", "measure"}
    assert all(inspect.getdoc(getattr(sizeup.Store, x)) for x in ("compare", "measure", "rank"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda store: store.compare(*MODELS, peak_rsp=5), "Did you mean peak_rps?"),
        (lambda store: store.compare(*MODELS, peak_rps="lots"), "not a value for peak_rps"),
        (lambda store: store.compare(*MODELS, priority="speed"), "not a value for priority"),
        (lambda store: store.compare(*MODELS, price="cheap"), "not a value for price"),
        (lambda store: store.compare(list(MODELS)), "Name each one by itself"),
        (lambda store: store.measure("m", rate="fast"), "not a value for rate"),
        (lambda store: store.measure(["m"]), "Name each one by itself"),
        (lambda store: store.predict("m", seed=-1), "The seed must be between 0"),
        (lambda store: store.rank("speed"), "cost, capacity, tokens"),
        (lambda store: store.fit("phi-4", "3090", precision="int3"), "int4, fp4, fp8 or 16-bit"),
    ],
)
def test_bad_input_raises_an_input_error_that_names_it(call, message):
    with pytest.raises(sizeup.InputError, match=re.escape(message)):
        call(sizeup.open())


def test_it_measures_into_its_own_store_from_any_thread_and_prints_nothing(
    ruler, tmp_path, store, capfd
):
    own, seen, made = sizeup.open(tmp_path / "other.sqlite"), [], []
    options = {"endpoint": ruler(), "output_tokens": 4, "rate": 20, "requests": 30}
    thread = Thread(
        target=lambda: made.extend(own.measure("ruler", progress=seen.append, **options))
    )
    thread.start()
    thread.join()
    assert (len(made[0].requests()), made[0].to_frame()["failed"].tolist()) == (30, [0])
    assert (seen[-1].stage, seen[-1].share_done) == ("Finished", 1)
    assert (store.exists(), capfd.readouterr()) == (False, ("", ""))


def test_an_interrupt_cancels_the_job_and_resume_finishes_it(ruler, db):
    def interrupt(progress):
        if "Step 2" in progress.stage or "Step 3" in progress.stage or progress.share_done > 0.2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sizeup.open().measure(
            "ruler", endpoint=ruler(), output_tokens=4, budget=4, progress=interrupt
        )
    assert ended(db, 1).state == "cancelled"
    (run,) = sizeup.open().resume()
    assert (run.stored.state, jobs.get_job(db, 1).state) == ("finished", "finished")


def test_users_text_stays_text_in_a_notebook(db):
    hostile = replace(reported("<img src=x>", 9, p99=9), id="one", label="<img src=y>")
    runs.merge_runs(db, [hostile])
    store = sizeup.open()
    shown = [store.compare("one", MODELS[0]), store.runs(), store.runs("one")[0], store.rank()]
    for result in shown:
        assert ("&lt;img" in result._repr_html_(), "<img" in result._repr_html_()) == (True, False)


def test_importing_it_loads_no_front_end():
    code = "import sizeup, sys; print(sorted({'streamlit', 'typer'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "[]\n"
