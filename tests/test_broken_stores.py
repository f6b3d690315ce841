"""A full, read-only or damaged store gets a clear message from a real process, and stays whole."""

import os
import resource
import shutil
import subprocess
import sys

import pytest

from bench.core.paths import ROOT
from bench.store import runs
from bench.store.database import open_store
from bench.store.integrity import first_fault
from benchmarks.app import App, Visitor
from tests.helpers import searched

ONE_STEP = ("--workload", "short", "--concurrency", "64", "--requests")


@pytest.fixture
def filled(store):
    with open_store(store) as db:
        runs.add_run(db, searched())
    return store.read_bytes()


def sizeup(*arguments, prefix=(), **options):
    command = [*prefix, sys.executable, "-m", "bench", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr
    return done


def test_a_store_that_cannot_grow_keeps_what_it_had(store, filled, ruler):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    done = sizeup(
        "measure", "ruler", "--endpoint", ruler(), *ONE_STEP, "3000", preexec_fn=limit_files
    )
    assert (done.returncode, "has space" in done.stderr) == (2, True)
    assert sizeup("runs").returncode == 0
    with open_store(store) as db:
        assert (first_fault(db), runs.load_run(db, "model")) == (None, searched())
        assert {run.state for run in runs.list_runs(db)} == {"finished"}


def test_a_nearly_full_disk_is_refused_before_any_measuring(cli, ruler, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: type("Usage", (), {"free": 3_000_000}))
    result = cli("measure", "ruler", "--endpoint", ruler(), *ONE_STEP, 100)
    assert (result.status, "is full: it has 3 MB" in result.err) == (2, True)


@pytest.mark.parametrize("folder_too", [False, True])
def test_a_read_only_store_says_so(store, filled, need, folder_too):
    prefix = ()
    if os.geteuid() == 0:  # root may write anything, until it gives that right up
        prefix = (need(shutil.which("setpriv"), "setpriv"), "--bounding-set=-dac_override")
    store.chmod(0o444)
    store.parent.chmod(0o555 if folder_too else 0o755)
    try:
        done, doctor = sizeup("label", "model", "x", prefix=prefix), sizeup("doctor", prefix=prefix)
    finally:
        store.parent.chmod(0o755)
    assert (done.returncode, "is read-only" in done.stderr) == (2, True)
    assert (doctor.returncode, "read-only" in doctor.stdout) == (1, True)
    assert store.read_bytes() == filled


@pytest.mark.parametrize("damage", ["truncated", "pages zeroed", "a document garbled"])
def test_a_damaged_store_says_so_and_is_not_touched(cli, store, filled, damage):
    half = len(filled) // 8192 * 4096
    store.write_bytes(
        damaged := {
            "truncated": filled[:half],
            "pages zeroed": filled[:half] + bytes(len(filled) - half),
            "a document garbled": filled.replace(b'{"id":"model"', b'{"id"?"model"'),
        }[damage]
    )
    result = cli("runs", "model")
    assert (result.status, "damaged" in result.err) == (2, True)
    assert (cli("doctor").status, store.read_bytes()) == (1, damaged)


def test_the_page_says_what_is_wrong_with_the_store(store, tmp_path):
    store.write_bytes(b"not a database " * 100)
    with App(tmp_path / "app.log").start(plain_streamlit=True) as app, Visitor(app.url) as page:
        assert "It is damaged" in page.text


def test_what_is_whole_in_a_damaged_store_can_be_saved(cli, db, tmp_path):
    for name in ("good", "bad"):
        runs.add_run(db, searched(model=name))
    with db.conn:
        db.execute("UPDATE steps SET document = '{' WHERE run_id = 'bad'")
    assert "run bad cannot be read" in cli("doctor").out
    result = cli("export", "--output", tmp_path / "saved.sizeup")
    assert ("Wrote 1 run" in result.out, "Left out bad" in result.err) == (True, True)
