"""Status 1 means a regression or a problem that was found, and nothing else."""

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from bench.cli import main
from bench.core.paths import ROOT
from bench.store import runs
from tests.helpers import searched


@pytest.mark.parametrize("kind", [ValueError, EOFError, OSError])
def test_an_internal_error_has_its_own_status_and_keeps_the_traceback(
    kind, monkeypatch, capsys, tmp_path
):
    def fail(*_):
        raise kind("a bug")

    monkeypatch.setattr("bench.service.comparisons.compare", fail)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "argv", ["sizeup", "compare", "one", "two", "--fail-if-worse"])
    with pytest.raises(SystemExit) as ending:
        main()
    said = capsys.readouterr().err
    assert ending.value.code == 70
    assert f"internal error ({kind.__name__}: a bug)" in said
    assert ", in fail" in Path(said.split()[-1]).read_text()


@pytest.mark.parametrize("typed", ["n\n", ""])
def test_a_declined_confirmation_is_a_cancel(cli, db, monkeypatch, typed):
    runs.add_run(db, searched())
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    assert (cli("delete", "model").status, runs.has_run(db, "model")) == (130, True)


@pytest.mark.parametrize("arguments", [["--version"], ["--help"]])
def test_a_closed_pipe_has_the_usual_status_and_no_message(arguments):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as closed:
        command = [sys.executable, "-m", "bench", *arguments]
        done = subprocess.run(command, cwd=ROOT, stdout=closed, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")
