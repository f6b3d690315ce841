import gzip
import sqlite3
import subprocess
import sys

import pytest
from msgspec.structs import replace

from bench import wording
from bench.core import catalogue
from bench.core.errors import StoreError
from bench.core.matching import find_matches
from bench.core.paths import ROOT
from bench.core.run import Run
from bench.core.setups import EngineSettings, Setup
from bench.store import runs
from bench.store.database import open_store
from bench.store.tunings import list_tunings
from tests.helpers import P99_300, searched
from tests.releases.make import FOLDER


def test_a_run_comes_back_with_every_request(db):
    runs.add_run(db, searched())
    assert runs.load_run(db, "model") == searched()
    assert db.journal_mode == "wal"


def test_a_finished_run_cannot_grow(db):
    runs.add_run(db, searched())
    with pytest.raises(StoreError, match="cannot be changed"):
        runs.add_step(db, "model", searched().steps[0])


def test_the_library_is_there_from_the_start_with_its_credits(db, library):
    assert {run.id: runs.load_run(db, run.id) for run in runs.list_runs(db)} == library
    assert all(run.credit and run.steps and run.built_in for run in library.values())
    assert len(library) == 8 + 6 + 1 + 8 + 2


def test_a_changed_library_replaces_only_built_in_runs(db, store, library):
    runs.add_run(db, searched())
    with db.conn:
        db.execute("UPDATE meta SET value = 'older' WHERE key = 'library'")
        db.execute("DELETE FROM runs WHERE id LIKE 'iog%'")
    with open_store(store) as again:
        assert {run.id for run in runs.list_runs(again)} == {"model", *library}


def test_processes_that_start_together_migrate_once():
    command = [sys.executable, "-m", "bench", "runs"]
    started = [subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) for _ in range(3)]
    assert len({process.communicate()[0] for process in started}) == 1
    assert [process.returncode for process in started] == [0, 0, 0]


def test_a_damaged_foreign_or_newer_store_is_left_as_it_is(cli, store):
    def refused(message):
        before = store.read_bytes()
        result = cli("runs")
        assert (result.status, message in result.err, store.read_bytes()) == (2, True, before)
        store.unlink()

    def execute(statement):
        connection = sqlite3.connect(store, isolation_level=None)
        connection.execute(statement)
        connection.close()

    store.write_bytes(b"not a database " * 100)
    refused("damaged")
    execute("CREATE TABLE theirs (x)")
    refused("another program")
    cli("runs")
    execute("INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('sizeup', 'm999_later')")
    refused("newer Sizeup")


API = catalogue.workloads()["api"]
SETUP = Setup(
    checkpoint="org/m",
    revision="r1",
    settings=EngineSettings(precision="int4", max_model_len=512, gpu_memory_utilization=0.9),
    engine_version="0.35.0",
    gpu="NVIDIA GeForce RTX 3090",
    driver="580",
)
STORED = Run(
    id="r",
    model="org/m",
    source="measured",
    workload=API,
    setup=SETUP,
    seed=1,
    searched_sla=P99_300,
)


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"seed": 2}, []),
        ({"workload": replace(API, sla="", title="Renamed")}, []),
        ({"setup": replace(SETUP, revision="r0")}, ["revision (r0 against r1)"]),
        ({"setup": replace(SETUP, driver="570")}, ["driver (570 against 580)"]),
        ({"setup": replace(SETUP, engine_version="0.9")}, ["engine version (0.9 against 0.35.0)"]),
        ({"setup": replace(SETUP, gpu="L4")}, ["GPU (L4 against RTX 3090)"]),
        (
            {"setup": replace(SETUP, settings=replace(SETUP.settings, max_num_seqs=8))},
            ["maximum sequences (8 against none)"],
        ),
        ({"workload": replace(API, input_tokens=512)}, ["input tokens (512 against 256)"]),
        ({"source": "reported"}, ["source (reported, not measured)"]),
        ({"source": "predicted"}, ["source (predicted, not measured)"]),
        ({"state": "incomplete"}, ["length (it was stopped early)"]),
    ],
)
def test_all_but_the_seed_decides_a_match_and_a_near_one_is_explained(changes, named):
    (match,) = find_matches([replace(STORED, **changes)], "org/m", SETUP, API)
    assert wording.differences(match.differences) == named


def test_a_runs_stamp_changes_with_it_and_with_nothing_else(db):
    seen = set()
    for change in (
        lambda: runs.add_run(db, replace(searched(), state="running")),
        lambda: runs.add_step(db, "model", searched().steps[0]),
        lambda: runs.finish_run(db, "model"),
        lambda: (runs.delete_run(db, "model"), runs.add_run(db, searched())),
    ):
        change()
        seen.add((runs.revision(db), runs.stamps(db)["model"], runs.stamps(db)["cpu-smollm2-135m"]))
    assert [len(set(column)) for column in zip(*seen, strict=True)] == [4, 4, 1]


def test_a_tuning_from_a_release_keeps_what_it_may_change(store):
    store.write_bytes(gzip.decompress((FOLDER / "0.2.0" / "store.sqlite.gz").read_bytes()))
    with open_store() as db:
        scope = '{"keeps": ["max_num_seqs"]}'
        db.execute("UPDATE tunings SET document = json_set(document, '$.remit', json(?))", [scope])
        assert {each.scope.keeps for each in list_tunings(db).values()} == {("max_num_seqs",)}
