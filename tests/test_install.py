"""An installed Sizeup works away from the checkout.

Its dependencies are borrowed from the test environment, which holds the same pinned versions.
"""

import json
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import Distribution

import pytest
from packaging.requirements import Requirement

from bench.core.paths import ROOT
from benchmarks.app import App, Visitor

NOT_SOURCE = shutil.ignore_patterns(
    ".git", ".venv", ".engine", "store.sqlite*", "__pycache__", ".*cache"
)


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pages_theme_and_library_all_come_along(source, tmp_path, monkeypatch):
    checkout, venv, pip = tmp_path / "checkout", tmp_path / "venv", (sys.executable, "-m", "pip")
    shutil.copytree(ROOT, checkout, ignore=NOT_SOURCE)
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, checkout)
        (target,) = tmp_path.glob("sizeup-*.whl")
    else:
        git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for step in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "all")):
            run(*git, *step, cwd=checkout)
        target = f"git+file://{checkout}"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(*pip, "--python", venv / "bin" / "python", "install", "--no-deps", target)
    shutil.rmtree(checkout)
    (site,) = venv.glob("lib/*/site-packages")
    needs = Distribution.at(next(site.glob("sizeup-*.dist-info"))).requires
    pinned = (ROOT / "requirements.txt").read_text().splitlines()
    pinned += [f"{(ROOT / 'requirements-ray.txt').read_text().strip()}; extra == 'ray'"]
    assert set(map(Requirement, needs)) == set(map(Requirement, pinned))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    monkeypatch.delenv("SIZEUP_STORE")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    sizeup = venv / "bin" / "sizeup"
    assert json.loads(run(sizeup, "fit", "mistral-7b", "--gpu", "3090", "--json", cwd=venv))["fits"]
    with App(tmp_path / "app.log") as app:
        app.launch([sizeup, "serve", "--port", str(app.port)], cwd=venv).wait()
        with Visitor(app.url) as page:
            assert "It costs about £369 a month" in page.text
            assert page.theme.light.primary_color == "#1F6FAD"
        with Visitor(app.url, "fit") as page:
            assert ("Rough estimate" in page.text, page.has_error) == (True, False)
    assert (tmp_path / "data" / "sizeup" / "store.sqlite").exists()
