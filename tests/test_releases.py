"""What users stored with each release opens, whole, in this one."""

import gzip
import json
import sqlite3
from contextlib import closing

import pytest

from bench.service.links import load_link
from bench.store import jobs, runs
from bench.store.database import open_store
from bench.store.uploads import load_upload
from benchmarks.app import App, Visitor
from tests.releases.make import FOLDER

RELEASES = sorted(path.parent for path in FOLDER.glob("*/expected.json.gz"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def unpacked(path):
    return gzip.decompress(path.read_bytes())


@pytest.fixture
def expected(release):
    return json.loads(unpacked(release / "expected.json.gz"))


@pytest.fixture
def old_store(release, store):
    store.write_bytes(unpacked(release / "store.sqlite.gz"))


def as_far_as(old, new):
    """The new value, without the keys that were added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(value, new.get(key, "missing")) for key, value in old.items()}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


def check_runs(cli, expected):
    for run in expected["runs"]:
        (now,) = cli("runs", run["id"], "--json").json
        # Capacity is worked out afresh, so a better estimator may move it, but never lose it.
        assert bool(run.pop("capacity_rps")) == bool(now["capacity_rps"])
        assert as_far_as(run, now) == run
    with open_store() as db:
        own = [runs.load_run(db, run["id"]) for run in expected["runs"]]
        assert (
            sum(len(step.records or ()) for run in own for step in run.steps)
            == expected["requests"]
        )
        uploads = [load_upload(db, run.workload) for run in own if run.workload.upload]
    assert sorted(bool(upload.prompts) for upload in uploads) == [False, True]


def test_a_store_keeps_its_runs_and_jobs(cli, old_store, expected):
    check_runs(cli, expected)
    check_lists(cli, expected)
    with open_store() as db:
        assert {job.state for job in jobs.ended_jobs(db)} == {"finished"}


def check_lists(cli, expected, *but):
    for command, listed in expected.get("listed", {}).items():
        if command not in but:
            now = {x.get("id"): x for x in cli(*command.split(), "--json").json}
            for one in listed:
                # Their runs are checked above, where a better estimator may move a capacity.
                kept = {key: x for key, x in one.items() if key not in ("baseline", "best")}
                assert as_far_as(kept, now[one.get("id")]) == kept


def test_a_stopped_job_resumes(cli, release, store, ruler):
    store.write_bytes(unpacked(release / "stopped.sqlite.gz"))
    with closing(sqlite3.connect(store)) as connection, connection:
        (had,) = connection.execute(
            "SELECT json_extract(document, '$.sides[0].endpoint') FROM jobs"
        )
        moved = [had[0], ruler("--slots", 2)]  # its server is back, on another port
        for table in ("jobs", "runs"):
            connection.execute(f"UPDATE {table} SET document = replace(document, ?, ?)", moved)
    with open_store() as db:
        before = runs.load_run(db, runs.runs_of_job(db, 1)[0])
        assert cli("resume").status == 0
        after = runs.load_run(db, before.id)
    assert (before.state, after.state) == ("incomplete", "finished")
    assert after.steps[: len(before.steps)] == before.steps != after.steps


def test_a_bundle_imports(cli, release, expected):
    assert cli("import", release / "runs.sizeup").status == 0
    check_runs(cli, expected)
    check_lists(cli, expected, "price")


def test_links_are_listed_with_their_models(cli, old_store):
    *_, live, revoked = cli("links", "--json").json
    with open_store() as db:
        cards = load_link(db, live["id"]).report.cards
    assert (live["models"], revoked["models"]) == ([card.name for card in cards], [])


def test_a_damaged_link_does_not_keep_an_old_store_shut(cli, old_store, store, expected):
    with closing(sqlite3.connect(store)) as connection, connection:
        connection.execute("UPDATE links SET snapshot = x'00' WHERE snapshot IS NOT NULL")
    revoked = [link["revoked"] for link in cli("links", "--json").json]
    assert revoked == [False] * (1 + len(expected.get("other_links", ()))) + [True]


def test_a_link_shows_what_it_showed(cli, release, old_store, expected, tmp_path):
    url = expected["link"].pop("url")
    with open_store() as db:
        snapshot = load_link(db, url.partition("link=")[2])
    assert snapshot.figures == expected["link"]
    cli("links", url, "--export", tmp_path / "link.md")
    assert (tmp_path / "link.md").read_text() == (release / "link.md").read_text()
    for other, report in expected.get("other_links", {}).items():
        cli("links", other, "--export", tmp_path / "link.md")
        assert (tmp_path / "link.md").read_text() == report
    assert "revoked" in cli("links", expected["revoked"]).err
    with (
        App(tmp_path / "app.log").start() as app,
        Visitor(app.url, "report", url.partition("?")[2]) as page,
    ):
        assert snapshot.report.headline in page.text
        page.slide("Spare servers", 2)
        assert ("Copy of" in page.text, page.has_error) == (True, False)
