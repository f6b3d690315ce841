"""How many servers keep the SLA through a spike or a trace, and behind a balancer."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import sizeup
from bench.compare.examples import EXAMPLES
from bench.compare.request import CompareRequest
from bench.core import catalogue
from bench.core.errors import InputError
from bench.core.fleet import Fleet
from bench.core.option_groups import WorkloadOptions
from bench.core.run import Run
from bench.core.setups import EngineSettings
from bench.core.sla import parse_sla
from bench.core.trace_peaks import peak_of
from bench.core.workload import TraceRow
from bench.formats.uploads import read_trace
from bench.memory.fit import Batching
from bench.predict.curves import is_trace_curve, predict_curve
from bench.predict.fleets import fleet_by_simulation
from bench.predict.query import PredictionQuery, requests_for, with_spike
from bench.predict.rough import find_rough
from bench.predict.simulator import Requests, SimulatedServer, Traffic, simulate_fleet
from bench.predict.summaries import latency_figures, strain
from bench.predict.timing import Timing
from bench.report.upload_preview import trace_chart
from bench.service import runs
from bench.service.comparisons import compare
from bench.service.fleets import fleet_of
from bench.service.library import Library
from bench.service.lookup import find_workload
from bench.service.pricing import question_of
from bench.service.what_if import what_if
from bench.service.workloads import build_workload
from bench.stats.capacity import capacity
from bench.stats.predicted_band import saturation_rps
from bench.store.runs import add_run
from benchmarks.trace_speed import fewest_servers, predicted_servers
from tests.helpers import candidates_of, one_line, printed_command

API, SLA = catalogue.workloads()["api"], parse_sla("ttft:p99<=1s,tpot:p95<=60ms")
BASIS = find_rough("mistral-7b", "RTX 3090", EngineSettings(), API)


def servers_for(example):
    library, (a, b, assumed) = Library(), EXAMPLES[example]
    asked = question_of(library, candidates_of(library.load_all([a, b])), assumed)

    def servers(change):
        """No capacity counts as more than any fleet."""
        return np.array(
            [x.bill.servers or np.inf for x in what_if(library, asked, change).after.assessments]
        )

    return servers


@pytest.mark.parametrize("example", ["Measured on a CPU", "H100 curves"])
def test_a_higher_spike_or_longer_prompts_never_need_fewer_servers(example):
    servers = servers_for(example)
    spikes = [servers(PredictionQuery(spike=factor)) for factor in (None, 1, 1.01, 1.5, 3, 10)]
    assert (np.array(spikes[1:]) >= spikes[:-1]).all()
    assert (spikes[3] >= np.floor(1.5 * (spikes[0] - 1))).all()
    prompts = [servers(PredictionQuery(input_tokens=tokens)) for tokens in (256, 280)]
    assert (np.array(prompts[1:]) >= prompts[:-1]).all()


@settings(max_examples=2)
@given(st.floats(1, 5), st.floats(1, 2), st.floats(5, 100), st.floats(1, 3), st.floats(1, 8))
def test_neither_a_longer_spike_nor_the_load_on_a_server_lowers_the_bill(
    factor, higher, seconds, longer, rate
):
    spikes = (
        with_spike(API, 4, factor, seconds),
        with_spike(API, rate, factor * higher, seconds * longer),
    )
    mild, harsh = (capacity(predict_curve(BASIS, spike), SLA) for spike in spikes)
    assert harsh.for_budget <= mild.for_budget * (1 + 1e-9)


def trace_of(*parts):
    """Each part is a rate and its seconds."""
    random, times, start = np.random.default_rng(5), [], 0
    for rate, seconds in parts:
        times += sorted(start + random.uniform(0, seconds, round(rate * seconds)))
        start += seconds
    return tuple(TraceRow(float(at - times[0]), 256, 128) for at in times)


def test_a_traces_peak_is_its_busiest_minute():
    peak = peak_of(trace_of((1, 600), (30, 60), (1, 600)))
    assert (peak.window_s, round(peak.rps), round(peak.at_s, -1)) == (60, 30, 600)
    short = peak_of((TraceRow(0, 9, 9), TraceRow(1, 9, 9)))
    assert (short.rps, short.window_s, short.factor) == (1, 2, 1)


@pytest.mark.parametrize(
    "parts",
    [
        [(2, 600), (40, 120), (2, 600)],
        [(9, 120), (1, 200), (100, 2), (1, 200)],  # a burst, away from the busiest minute
    ],
)
def test_the_fleet_for_a_trace_is_the_one_that_a_whole_replay_needs(parts):
    trace = trace_of(*parts)
    needed = fewest_servers(BASIS, trace, SLA)
    assert needed > 2
    assert predicted_servers(BASIS, trace, SLA) == needed


def test_a_trace_sizes_the_fleet_by_its_own_peak_and_not_the_sliders(cli, tmp_path):
    trace, library = trace_of((1, 300), (30, 60), (1, 300)), Library()
    runs = library.load_all(EXAMPLES["H100 curves"][:2])
    asked = question_of(
        library, candidates_of(runs), replace(EXAMPLES["H100 curves"].assumptions, peak_rps=5000)
    )
    found = what_if(library, asked, PredictionQuery(trace=trace, trace_name="t"))
    assert [round(one.question.assumptions.peak) for one in found[:2]] == [30, 30]
    path = tmp_path / "t.csv"
    path.write_text(
        "timestamp (s),input tokens,output tokens\n"
        + "".join(f"{x.at_s:.4f},256,128\n" for x in trace)
    )
    options = ("--gpu", "3090", "--trace", path, "--sla", SLA, "--json")
    fleet = cli("predict", "mistral-7b", *options).json["fleet"]
    assert (round(fleet["peak_rps"]), fleet["peak_window_s"]) == (30, 60)
    assert fleet["servers"] > fewest_servers(BASIS, trace, SLA) > 3


def test_a_curve_for_a_trace_is_recognised_without_reading_its_warnings():
    trace = trace_of((2, 100), (10, 60))
    traced = predict_curve(BASIS, PredictionQuery(trace=trace, trace_name="t"))
    assert is_trace_curve(replace(traced, warnings=()))
    assert not is_trace_curve(predict_curve(BASIS, PredictionQuery()))
    assert not is_trace_curve(predict_curve(BASIS, with_spike(API, 2, 3, 30)))


def test_predict_compare_and_deploy_agree_on_a_traces_capacity_and_servers(cli, tmp_path):
    path = tmp_path / "t.csv"
    rows = "".join(f"{row.at_s:.6f},256,128,x\n" for row in trace_of((2, 200), (34, 60)))
    path.write_text(f"ts,tokens_in,tokens_out,team\n{rows}")
    options = ("--gpu", 3090, "--workload", path, "--sla", SLA)
    predicted = cli("predict", "mistral-7b", *options)
    compared = cli("compare", "mistral-7b", "qwen3-8b", *options)
    at_peak = re.search(r"with (\S+) in the busiest minute", one_line(predicted.out))[1]
    assert f"Capacity per server about {at_peak} req/s" in one_line(compared.out)
    servers = cli("deploy", "mistral-7b", *options, "--json").json["servers"]
    assert servers > 1
    assert f"Budget for {servers} servers" in predicted.out
    assert f"Servers {servers} " in one_line(compared.out)
    assert cli("deploy", "mistral-7b", *options, "--servers", 2, "--json").json["servers"] == 2
    assert "not used: team" in predicted.err
    assert "not used: team" in compared.err
    assert str(path) in printed_command(compared.out, "measure")


def test_the_command_python_and_the_page_size_one_fleet_for_a_trace(cli, tmp_path):
    trace, library, example = trace_of((2, 100), (34, 60)), Library(), EXAMPLES["H100 curves"]
    path = tmp_path / "t.csv"
    rows = "".join(f"{row.at_s:.6f},256,128\n" for row in trace)
    path.write_text(f"timestamp (s),input tokens,output tokens\n{rows}")
    fleet = cli("predict", example.a, "--trace", path, "--sla", SLA, "--json").json["fleet"]
    asked = question_of(
        library, candidates_of(library.load_all([example.a] * 2)), replace(example[2], sla=SLA)
    )
    page = what_if(library, asked, PredictionQuery(trace=trace, trace_name="t")).after
    assert fleet["servers"] == page.assessments[0].bill.servers == 3
    in_python = sizeup.open().predict(example.a, trace=path, sla=str(SLA))
    assert in_python.fleet == in_python.to_dict()["fleet"] == fleet
    assert "scaled by" in fleet["warnings"][0]


def test_the_chart_reaches_a_peak_that_straddles_two_minutes():
    trace = trace_of((1, 930), (10, 60), (1, 600))
    assert max(trace_chart(trace, peak_of(trace)).series[0].y) == peak_of(trace).rps


def test_a_clock_of_whole_minutes_is_refused():
    rows = "".join(f"2026-03-02 09:{n // 20:02},16,8\n" for n in range(100))
    with pytest.raises(InputError, match="only to the minute"):
        read_trace("t.csv", f"timestamp,input tokens,output tokens\n{rows}".encode())


def trace_file(tmp_path, trace):
    path = tmp_path / "t.csv"
    rows = "".join(f"{x.at_s:.6f},{x.input_tokens},{x.output_tokens}\n" for x in trace)
    path.write_text(f"timestamp (s),input tokens,output tokens\n{rows}")
    return path


def test_predict_and_compare_size_one_fleet_for_a_trace(cli, tmp_path):
    path = trace_file(tmp_path, trace_of((2, 400), (60, 60), (2, 400)))
    models = ("mistral-7b", "qwen3-8b")
    predicted = [cli("predict", x, "--gpu", "3090", "--trace", path, "--json").json for x in models]
    fleets = [[x["fleet"][f"servers{end}"] for end in ("_low", "", "_high")] for x in predicted]
    assert min(servers for _, servers, _ in fleets) > 5
    for compared in (
        (*models, "--workload", path),
        (*models, "--workload", path, "--profile", path),
        (*(run["id"] for run in predicted), "--profile", path),
    ):
        candidates = cli("compare", *compared, "--json").json["candidates"]
        counts = [[x[f"servers{end}"] for end in ("_low", "", "_high")] for x in candidates]
        assert counts == fleets, compared


def test_a_brief_spike_needs_fewer_servers_than_a_lasting_one():
    loose = parse_sla("ttft:p95<=3s")
    steady, brief, long, lasting = (
        capacity(predict_curve(BASIS, query), loose).value
        for query in (
            PredictionQuery(),
            *(PredictionQuery(spike=4, spike_s=seconds) for seconds in (2, 240, None)),
        )
    )
    assert steady >= brief > 2 * lasting
    assert lasting == pytest.approx(steady / 4)
    assert lasting <= long < 1.15 * lasting


@pytest.mark.parametrize("example", ["Measured on a CPU", "H100 curves"])
def test_a_longer_spike_never_needs_fewer_servers(example):
    servers = servers_for(example)
    fleets = [servers(PredictionQuery(spike=3, spike_s=x)) for x in (1, 7, 45, 300, 301)]
    assert (np.array(fleets[1:]) >= fleets[:-1]).all()
    assert (fleets[0] >= servers(PredictionQuery())).all()


def slot_server(slots):
    """A queue with no batching effects: each of `slots` requests gets a token every 10 ms."""
    return SimulatedServer(Timing(step_s=0.01), Batching(10**6, slots))


def test_a_fleet_of_one_is_the_lone_server_and_an_idle_fleet_takes_turns():
    requests = Requests(np.full(4, 8.0), np.full(4, 100.0))
    together = Traffic(requests, np.zeros(4))
    waits = [
        simulate_fleet(slot_server(1), together, n).times.last_token_s.max() for n in (1, 2, 4)
    ]
    assert waits == pytest.approx([4, 2, 1], abs=0.001)


def test_least_connections_passes_a_busy_server_by_and_affinity_does_not():
    requests = Requests(np.full(3, 8.0), np.array([1000.0, 10, 10]))
    traffic = Traffic(requests, np.array([0.0, 1, 2]))
    by_load = simulate_fleet(slot_server(1), traffic, 2).times
    by_session = simulate_fleet(slot_server(1), traffic._replace(sessions=np.ones(3, int)), 2).times
    assert by_load.first_token_s == pytest.approx([0.01, 1.01, 2.01])
    assert by_session.first_token_s[1] > 10


def test_pooling_needs_fewer_servers_only_where_there_is_a_run_to_calibrate_on():
    tight, library = parse_sla("ttft:p99<=250ms"), Library()
    rough = predict_curve(BASIS, PredictionQuery())
    assert fleet_of(library, rough, tight) is None
    fleet = fleet_by_simulation(rough, BASIS, PredictionQuery(), tight)
    most_gain = saturation_rps(rough) / capacity(rough, tight).value
    assert fleet.routing == "least_connections"
    assert 1.15 < fleet.load_of(4) / 4 < most_gain


def test_a_fleet_meets_the_sla_on_the_very_workload_that_its_gain_is_claimed_for():
    workload, sla = replace(API, output_tokens=16), parse_sla("ttft:p95<=300ms")
    basis = find_rough("mistral-7b", "RTX 3090", EngineSettings(), workload)
    rough = predict_curve(basis, PredictionQuery())
    fleet = fleet_by_simulation(rough, basis, PredictionQuery(), sla)
    assert fleet.load_of(12) > 12
    requests = requests_for(basis, PredictionQuery(), 30_000)
    rate = 0.93 * fleet.load_of(12) * fleet.lone_rps
    sent = np.random.default_rng(1).exponential(1 / rate, 30_000).cumsum()
    times = simulate_fleet(basis.server, Traffic(requests, sent), 12).times
    assert strain(latency_figures(times.seconds(requests.answers), slice(4000, -1000)), sla) <= 1


def test_a_looser_sla_does_not_stack_on_the_gain_from_pooling():
    pooled = Fleet(routing="least_connections", servers=(1, 4), loads=(1, 6), lone_rps=4)
    assert [pooled.at_capacity(rps).load_of(4) * rps for rps in (2, 4, 5, 8)] == [12, 24, 24, 32]
    pinned = replace(pooled, loads=(1, 3))
    assert pinned.at_capacity(8).loads == pinned.loads


def test_a_file_that_was_saved_again_is_read_afresh(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trace = trace_of((20, 90))
    path = trace_file(tmp_path, trace)
    old = cli("predict", "mistral-7b", "--trace", path.name, "--json").json
    trace_file(tmp_path, [replace(row, input_tokens=1024) for row in trace])
    new = cli("predict", "mistral-7b", "--trace", path.name, "--json").json
    trace_file(tmp_path, trace)
    compared = cli("compare", "mistral-7b", "qwen3-8b", "--workload", path.name, "--json").json
    assert compared["a"]["servers"] == old["fleet"]["servers"] < new["fleet"]["servers"]


def test_a_measured_file_is_found_by_its_name_only_while_it_is_the_same(db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = trace_file(tmp_path, trace_of((2, 90)))
    capped, _ = build_workload(WorkloadOptions(name=path.name, input_tokens=100))
    add_run(db, Run(id="mine", model="Mistral 7B", source="measured", workload=capped))
    assert find_workload(Library(), path.name) == capped
    trace_file(tmp_path, trace_of((3, 90)))
    assert find_workload(Library(), path.name).input_tokens == 256


def test_a_prediction_that_is_kept_can_be_changed_again_in_another_process(cli, tmp_path):
    path, library = trace_file(tmp_path, trace_of((2, 200), (50, 60))), Library()
    request = CompareRequest(names=("mistral-7b", "qwen3-8b"), workload=str(path))
    question = compare(library, request).question
    changed = what_if(library, question, PredictionQuery(output_tokens=150))
    runs.add(library, changed.after.question.runs, changed.uploads)
    ids, servers = zip(
        *((x.run.id, x.bill.servers) for x in changed.after.assessments), strict=True
    )

    later = Library()
    kept = question_of(later, candidates_of(later.load_all(ids)), question.assumptions)
    again = what_if(later, kept, PredictionQuery(input_tokens=256)).after
    assert tuple(each.bill.servers for each in again.assessments) == servers
    assert (
        cli("predict", ids[0], "--sla", question.assumptions.sla, "--json").json["fleet"]["servers"]
        == servers[0]
    )
