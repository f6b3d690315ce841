"""What is kept of a run's analysis gives just what its requests give."""

import inspect
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from bench import stats
from bench.compare.leaderboard import assess_run
from bench.core.request_records import Records
from bench.core.sla import Limit, Sla, parse_sla
from bench.core.step import Step
from bench.service import ranking, runs
from bench.service.library import Library
from bench.stats import capacity
from bench.store import analyses
from bench.store import runs as stored
from tests.helpers import searched

limits = st.builds(
    Limit,
    st.sampled_from(["ttft", "tpot", "e2e"]),
    st.sampled_from([50.0, 90.0, 97.0, 99.0]),
    st.floats(5, 2000),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(limits, max_size=2))
def test_a_ranking_from_the_store_equals_one_from_the_requests(some):
    run, sla = searched(), Sla(tuple(some))
    runs.add(Library(), [run])
    for _ in range(2):
        set_ups = ranking.assess_set_ups(Library(), run.workload, sla)
        assert [each.assessment for each in set_ups] == [assess_run(replace(run), sla)]


def test_no_sla_reads_the_requests_until_the_code_changes(monkeypatch):
    run, read = searched(), []
    runs.add(Library(), [run])
    requests_of = stored.requests_of
    monkeypatch.setattr(stored, "requests_of", lambda *x: read.append(x) or requests_of(*x))

    def reads(sla):
        read.clear()
        ranking.assess_set_ups(Library(), run.workload, parse_sla(sla))
        return bool(read)

    assert not reads("ttft:p95<=222ms,e2e:p90<=3s")
    assert not reads("ttft:p97<=222ms,tpot:p99.5<=50ms,e2e:p75<=3s")
    monkeypatch.setattr(analyses, "code_digest", lambda: "another release")
    assert (reads("ttft:p95<=222ms"), reads("ttft:p95<=222ms")) == (True, False)
    assert not reads("ttft:p97<=222ms")


def test_the_hash_covers_every_file_of_the_statistics():
    hashed = set(map(Path, analyses.source_files()))
    assert hashed >= set(Path(stats.__file__).parent.glob("[!_]*.py"))
    assert hashed >= {Path(inspect.getfile(code)) for code in (capacity.Capacity, Records, Step)}


def test_the_hash_fails_if_the_statistics_have_moved(monkeypatch, tmp_path):
    monkeypatch.setattr(stats, "__path__", [str(tmp_path)])
    with pytest.raises(RuntimeError, match="statistics' code is not in"):
        analyses.source_files()


def test_arrays_go_with_their_run(db):
    runs.add(Library(), [searched()])
    assert db["step_arrays"].count > 0
    stored.delete_run(db, "model")
    assert db["step_arrays"].count == 0


@pytest.mark.parametrize("change", ["step", "deletion"])
def test_it_goes_when_its_run_changes(db, change):
    runs.add(Library(), [replace(searched(), state="running")])
    assert db["analyses"].count == 1
    if change == "step":
        stored.add_step(db, "model", searched().steps[0])
    else:
        stored.finish_run(db, "model")
        stored.delete_run(db, "model")
    assert db["analyses"].count == 0
