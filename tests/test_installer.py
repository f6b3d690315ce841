"""Installing the makers' vLLM, with pip replaced so that nothing is downloaded."""

import subprocess

import pytest

from bench.core.errors import EngineError
from bench.measure import installer
from bench.measure.engine_location import find_vllm


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(installer, "ENGINE_FOLDER", tmp_path)
    for name, path in {"READY": "ready", "EXECUTABLE": "env/bin/vllm", "LOG": "log"}.items():
        monkeypatch.setattr(installer, name, tmp_path / path)


def test_the_engine_is_pinned_and_not_offered_until_it_is_whole(monkeypatch):
    commands = []

    def run(command, **_):
        commands.append(command)
        with pytest.raises(EngineError, match="still installing"):
            find_vllm()

    monkeypatch.setattr(subprocess, "run", run)
    installer.install()
    assert commands[-1][-1] == f"vllm=={installer.VLLM_VERSION}"
    assert find_vllm() == installer.EXECUTABLE


def test_a_failed_install_points_to_its_log(monkeypatch):
    def run(command, **_):
        raise subprocess.CalledProcessError(1, command)

    monkeypatch.setattr(subprocess, "run", run)
    with pytest.raises(subprocess.CalledProcessError):
        installer.install()
    with pytest.raises(EngineError, match="Installing vLLM failed"):
        find_vllm()


def test_the_engine_gets_a_python_that_its_wheel_installs_on(monkeypatch, tmp_path):
    commands = []
    monkeypatch.setattr(subprocess, "run", lambda command, **_: commands.append(command))
    monkeypatch.setattr(installer, "PYTHON_VERSIONS", ("2.7", "2.6"))
    with pytest.raises(EngineError, match=r"needs Python 2\.6 to 2\.7"):
        installer.install_now()
    (tmp_path / "python2.6").touch(0o755)
    installer.install()
    assert commands[0][0] == str(tmp_path / "python2.6")
