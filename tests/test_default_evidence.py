"""The strongest evidence is used by default, and figures that are known to be wrong are not."""

import json
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from bench.core import catalogue
from bench.core.setups import Setup
from bench.core.tuning import Gain, Trial, Tuning, TuningRole
from bench.service import tuning
from bench.service.library import Library
from bench.store import runs, tunings
from tests import result_files as made
from tests.helpers import P99_300, searched

SLA = ("--sla", P99_300)


def own_search(name, day, slots=8, budget_s=300, part_of=None):
    return replace(
        searched(slots, budget_s=budget_s),
        id=name,
        model="Mistral 7B",
        setup=Setup(gpu="RTX 3090"),
        workload=catalogue.workloads()["api"],
        created_at=datetime(2026, 3, day, tzinfo=UTC),
        part_of=part_of,
    )


def add_tuning(db, baseline, best, gain):
    settings = baseline.setup.settings
    trials = (
        Trial(settings=settings, why="", run="first", capacity_rps=30),
        Trial(settings=replace(settings, max_num_seqs=64), why="", run="second", capacity_rps=31),
    )
    finished = Tuning(
        id="tuning",
        model=best.model,
        workload=best.workload,
        sla=P99_300,
        budget_s=600,
        trials=trials,
        challenger=1,
        baseline=baseline.id,
        best=best.id,
        gain=gain,
    )
    tunings.add_tuning(db, finished)


@pytest.fixture
def tuned_for_no_gain(db):
    check = own_search("check", 2, budget_s=220, part_of=TuningRole("tuning", "best", 600))
    runs.merge_runs(db, [own_search("long", 1), check])
    add_tuning(db, check, check, Gain(1.0, 0.95, 1.05))


def test_a_tuning_with_no_gain_leaves_a_longer_measurement_standing(cli, tuned_for_no_gain):
    ranked = cli("rank", "--workload", "api", *SLA).out
    assert ("long" in ranked, "check" in ranked) == (True, False)
    assert "sizeup deploy long" in cli("runs", "tuning").out
    compared = cli("compare", "mistral-7b", "check", "--gpu", "3090", *SLA, "--json").json
    assert compared["a"]["run"] == "long"
    assert cli("deploy", "mistral-7b", "--gpu", "3090", *SLA, "--json").json["run"] == "long"


def test_a_run_is_called_tuned_only_if_it_gained(cli, tuned_for_no_gain):
    assert not cli("compare", "check", "long", *SLA, "--json").json["a"]["tuned"]
    assert "tuned" not in cli("runs", "check").out


def test_a_check_that_is_the_longest_measurement_is_used(cli, db):
    check = own_search("check", 2, part_of=TuningRole("tuning", "best", 600))
    runs.merge_runs(db, [own_search("brief", 1, budget_s=220), check])
    assert "check" in cli("rank", "--workload", "api", *SLA).out


def test_a_saving_is_counted_from_the_strongest_run_of_the_baseline(db):
    gain = Gain(2.0, 1.5, 2.5, True)
    baseline = own_search("check", 2, 4, 220, TuningRole("tuning", "baseline", 600))
    best = own_search("best", 2, 16, part_of=TuningRole("tuning", "best", 600, gain))
    faster = replace(best.setup.settings, max_num_seqs=64)
    best = replace(best, setup=replace(best.setup, settings=faster))
    runs.merge_runs(db, [own_search("long", 1), baseline, best])
    add_tuning(db, baseline, best, gain)
    pair = tuning.result_of(Library(), tunings.list_tunings(db)["tuning"]).pair
    assert [each.evidence.id for each in pair.assessments] == ["long", "best"]


@pytest.fixture
def imported(cli, tmp_path):
    def import_results(*results, name="results", model=()):
        path = tmp_path / f"{name}.jsonl"
        path.write_text("\n".join(map(json.dumps, results)))
        (run,) = cli("import", path, "--gpu", "3090", *model, "--json").json
        return run

    return import_results


def known_latencies(step):
    return [metric for metric in ("ttft", "tpot", "e2e") if any(step[f"{metric}_ms"].values())]


def capacity_of(cli, run, sla):
    """Returns the capacity that `runs` gives, having checked that `rank` gives the same."""
    value = cli("runs", run["id"], "--sla", sla, "--json").json[0]["capacity_rps"]["value"]
    (row,) = cli("rank", "--workload", "imported", "--sla", sla, "--json").json["candidates"]
    assert row["capacity_rps"]["value"] == value
    return value


def test_a_lucky_repeat_of_a_load_does_not_set_the_capacity(cli, imported):
    run = imported(made.vllm_serve(2), made.vllm_serve(8), made.vllm_serve(8, p99=900))
    light, heavy = run["steps"]
    assert (light["requests"], heavy["requests"]) == (100, 200)
    assert 500 < heavy["ttft_ms"]["p99"] < 900
    assert capacity_of(cli, run, "ttft:p99<=100ms") == 2


def test_repeats_that_may_be_of_two_set_ups_are_pointed_out(imported):
    run = imported(made.vllm_serve(8), made.vllm_serve(8, median_ttft_ms=80))
    assert "tests at 8 req/s disagree" in run["warnings"][0]


def test_repeats_of_a_closed_loop_give_their_overall_throughput(cli, imported):
    def closed(rps):
        return made.vllm_serve("inf", max_concurrency=8, request_throughput=rps)

    run = imported(closed(9), closed(10))
    assert capacity_of(cli, run, "ttft:p99<=100ms") == pytest.approx(200 / (100 / 9 + 100 / 10))
    assert run["warnings"] == []


def test_repeats_with_their_requests_are_pooled_exactly(imported):
    closed = {"request_rate": "inf", "max_concurrency": 8}
    slow = made.vllm_detailed(**closed, p99_ttft_ms=1970)
    slow["ttfts"] = [10 * seconds for seconds in slow["ttfts"]]
    (step,) = imported(made.vllm_detailed(**closed), slow)["steps"]
    assert (step["requests"], step["failed"]) == (400, 2)
    assert step["ttft_ms"]["p99"] == pytest.approx(1960)


def test_bursts_of_different_sizes_are_different_loads(imported):
    small = made.vllm_serve("inf", num_prompts=10, completed=10)
    small |= {"total_input_tokens": 2000, "total_output_tokens": 500}
    assert len(imported(small, made.vllm_serve("inf"))["steps"]) == 2


def test_a_slowdown_is_measured_against_every_repeat_of_the_baseline(cli, imported):
    def step(ms):
        return made.vllm_serve(median_ttft_ms=ms, p99=2 * ms)

    baseline, new = imported(step(40), step(80)), imported(step(58), name="new")
    result = cli("compare", baseline["id"], new["id"], *SLA, "--max-slowdown", 20)
    assert result.status == 0, result.err


def capped(rate, clients, rps):
    return made.vllm_serve(rate, max_concurrency=clients, request_throughput=rps)


def test_a_rate_that_the_clients_could_not_send_becomes_a_closed_loop(imported):
    (step,) = imported(capped(16, 2, 3.7))["steps"]
    assert (step["rate"], step["concurrency"], step["ttft_ms"]["p99"]) == (None, 2, 90)


def test_latencies_that_leave_out_a_wait_for_a_client_are_withheld(cli, imported):
    run = imported(capped(1, 6, 1), capped(8, 6, 8))
    assert [known_latencies(step) for step in run["steps"]] == [["ttft", "tpot"], ["tpot"]]
    assert capacity_of(cli, run, "ttft:p99<=100ms") == 1
    assert imported(capped(8, 256, 8), name="roomy")["warnings"] == []


def test_a_recorded_wait_for_a_client_is_added_to_the_latencies(imported):
    waits = {"start_times": [2 + n / 4 for n in range(200)], "queue_times": [2.0] * 200}
    (step,) = imported(made.vllm_detailed(max_concurrency=1, **waits))["steps"]
    assert (step["rate"], step["ttft_ms"]["p50"]) == (4, pytest.approx(2100))


def test_a_tpot_that_the_other_figures_contradict_is_corrected(cli, imported):
    stated = {"mean_tpot_ms": 10.0, "p99_tpot_ms": 12.0, "mean_e2el_ms": 45 + 49 * 30}
    run = imported(made.vllm_serve(**stated))
    tpot = run["steps"][0]["tpot_ms"]
    assert (tpot["mean"], tpot["p50"], tpot["p99"]) == (30, None, None)
    assert capacity_of(cli, run, "tpot:p99<=20ms") is None


@pytest.mark.parametrize("speculation", [{}, {"spec_method": "ngram"}])
def test_a_tpot_that_the_card_cannot_reach_is_withheld(imported, speculation):
    quick = made.vllm_serve(model="mistral-7b", median_tpot_ms=1.0, **speculation)
    assert ("tpot" in known_latencies(imported(quick)["steps"][0])) == bool(speculation)


def test_latencies_that_leave_out_a_backlog_are_withheld(imported):
    report = made.guidellm(old=False)
    (benchmark,) = report["benchmarks"]
    benchmark["duration"] = 25
    benchmark["config"]["strategy"]["rate"] = 8.0
    benchmark["metrics"]["request_totals"]["incomplete"] = 100
    assert known_latencies(imported(report)["steps"][0]) == ["tpot"]


def test_a_step_counts_at_the_rate_that_was_really_sent(imported):
    report = made.inference_perf(8.0)
    report["load_summary"]["achieved_rate"] = 4.0
    assert imported(report, model=("--model", "m"))["steps"][0]["rate"] == 4


def test_runs_from_an_earlier_release_are_corrected_but_stay_stored_whole(cli, db, imported):
    run = imported(made.vllm_serve(8), made.vllm_serve(8, p99=91))
    warning = (
        "One load appears more than once, and the best of them counts. If they came from "
        "different set-ups, delete this run and import them separately."
    )
    runs.merge_runs(db, [replace(runs.load_run(db, run["id"]), id="old", warnings=(warning,))])
    (old,) = cli("runs", "old", "--json").json
    assert (len(old["steps"]), old["warnings"]) == (1, [])
    assert len(runs.load_run(db, "old").steps) == 2
