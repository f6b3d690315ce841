"""Only its owner can read a store."""

import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from bench.store.database import open_store

PRIVATE = {"": 0o600, "-wal": 0o600, "-shm": 0o600, "-files": 0o700}


@pytest.fixture(autouse=True)
def lax_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def modes(store):
    return {ending: mode(f"{store}{ending}") for ending in PRIVATE}


def test_a_new_store_is_private(db, store):
    assert modes(store) == PRIVATE


def test_a_store_that_others_could_read_is_made_private_when_it_is_opened(cli, db, store):
    for ending, private in PRIVATE.items():
        Path(f"{store}{ending}").chmod(private | 0o044)
    assert (cli("runs").status, modes(store)) == (0, PRIVATE)


def test_a_store_behind_a_symbolic_link_is_private(store, tmp_path):
    store.symlink_to(tmp_path / "real.sqlite")
    with open_store(store):
        assert {mode(path) for path in tmp_path.glob("real.sqlite*")} == {0o600}


def test_a_read_only_store_is_read_and_stays_read_only(cli, store):
    cli("runs")
    store.chmod(0o444)
    assert (cli("runs").status, mode(store)) == (0, 0o400)


def test_another_users_store_keeps_its_mode(cli, store, monkeypatch):
    cli("runs")
    store.chmod(0o664)
    monkeypatch.setattr(os, "geteuid", lambda: store.stat().st_uid + 1)
    assert (cli("runs").status, mode(store)) == (0, 0o664)


def test_another_programs_database_keeps_its_mode(cli, store):
    with closing(sqlite3.connect(store)) as connection:
        connection.execute("CREATE TABLE theirs (x)")
    assert (cli("runs").status, mode(store)) == (2, 0o644)


def test_files_that_hold_a_tasks_text_are_private_too(cli, ruler, tmp_path):
    answers, bundle = tmp_path / "answers.csv", tmp_path / "all.sizeup"
    task = ("--task", "classification", "--limit", 3, "--answers", answers)
    assert cli("evaluate", "ruler", "--endpoint", ruler(), *task).status == 0
    assert cli("export", "-o", bundle, "--with-prompts").status == 0
    assert [path.stat().st_mode & 0o777 for path in (answers, bundle)] == [0o600, 0o600]
