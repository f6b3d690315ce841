"""What an observed run answers, and how the rest of Sizeup works from it."""

import itertools
import shlex
from dataclasses import replace
from datetime import date

import msgspec
import numpy as np
import pytest

from bench.core.errors import InputError
from bench.core.option_groups import WorkloadOptions
from bench.core.sla import parse_sla
from bench.core.workload import Upload
from bench.measure import prompts
from bench.observe import scraping
from bench.observe.runs import observed_run
from bench.observe.traffic import steady_rates
from bench.service import orders, runs, tuning
from bench.service.library import Library
from bench.service.links import load_link
from bench.service.workloads import build_workload
from bench.stats.capacity import capacity
from bench.tune.request import TuneRequest
from benchmarks import observed_servers
from tests.helpers import one_line
from tests.observed import CHAT, growing_run, history_at, run_at, true_capacity


def stored(run):
    runs.add(Library(), [run])
    return run.id


def answer(cli, run, *options):
    result = cli("compare", stored(run), *options, "--json")
    assert result.status == 0, result.err
    return result.json | result.json["candidates"][0] | result.json["candidates"][0]["outlook"]


@pytest.fixture
def observe(cli, monkeypatch):
    """Runs the command on a history, in place of watching for it."""

    def call(history, *options):
        monkeypatch.setattr(scraping, "watch", lambda *_: history)
        return cli("observe", "localhost:1", "--sla", CHAT.sla_text, *options)

    return call


@pytest.mark.parametrize("gpu", ["RTX 4090", None])
def test_half_of_the_capacity_shows_the_rest(gpu):
    found = capacity(run_at(gpu=gpu), CHAT.sla)
    assert found.value == pytest.approx(true_capacity(CHAT), rel=0.1)
    assert found.low < true_capacity(CHAT) < found.high


def test_a_nearly_idle_server_gets_only_a_range_and_the_load_that_would_settle_it(cli):
    said, busy = answer(cli, run_at((0.03,))), capacity(run_at(), CHAT.sla)
    found = said["capacity_rps"]
    assert found["low"] < true_capacity(CHAT) < found["high"]
    assert found["high"] / found["low"] > 3 * busy.high / busy.low
    assert said["load_to_settle_rps"] == pytest.approx(found["value"] / 2)
    assert 0.15 < said["load_to_settle_rps"] / true_capacity(CHAT) < 1
    assert all(words in said["verdict"] for words in ("at least", "would settle it", "stop early"))


def test_an_overloaded_server_misses_and_needs_more(cli):
    said = answer(cli, run_at((1.3,)))
    assert (said["meets_sla"], said["headroom_pct"] < 0, said["to_add"] >= 1) == (False, True, True)
    assert said["verdict"].startswith("Your replica misses the SLA. The metrics show that p95")


def test_a_capacity_never_contradicts_what_was_seen():
    run = run_at()
    seen, timing = run.observation, run.observation.periods[-1]
    for percentile, ms in itertools.product((50, 95, 99), (60, 80, 100, 250, 500)):
        low_ms, high_ms = timing.latency_ms["ttft"].bounds(percentile)
        found = capacity(run, parse_sla(f"ttft:p{percentile}<={ms}ms"))
        assert high_ms > ms or found.low >= timing.rps_each
        assert low_ms < ms or found.high < seen.peak_rps_each


def test_a_limit_inside_a_bucket_is_not_called_met_or_missed(cli):
    low_ms, high_ms = run_at().observation.periods[0].latency_ms["ttft"].bounds(95)
    said = answer(cli, run_at(), "--sla", f"ttft:p95<={high_ms - 1:g}ms")
    assert said["meets_sla"] is None
    assert f"between {low_ms:g} and {high_ms:g} ms" in said["verdict"]


def test_a_low_limit_on_sequences_is_seen_in_the_queue():
    narrow = replace(CHAT, max_num_seqs=8)
    run = run_at((1.0,), narrow)
    assert run.observation.server.sequences == 8
    assert capacity(run, narrow.sla).value == pytest.approx(true_capacity(narrow), rel=0.15)
    assert run_at().observation.server.sequences == 256


def test_the_busiest_of_uneven_replicas_sets_the_headroom(cli):
    even, uneven = answer(cli, run_at((0.4, 0.4))), answer(cli, run_at((0.6, 0.2)))
    assert (even["routing"], uneven["routing"]) == (None, "as_observed")
    assert even["headroom_pct"] == pytest.approx(62, abs=8)
    assert uneven["headroom_pct"] == pytest.approx(42, abs=8)


def test_growth_gives_the_date_and_what_to_add(cli):
    said = answer(cli, growing_run())
    days = (date.fromisoformat(said["full_on"]) - date.today()).days
    assert (days, said["to_add"], said["to_remove"]) == (pytest.approx(91, abs=21), 0, 0)
    assert said["add_by"] < said["full_on"]
    assert "Add a replica by" in said["verdict"]
    flat = answer(cli, growing_run(), "--assume", "growth_pct=0")
    assert (flat["full_on"], flat["headroom_pct"]) == (None, said["headroom_pct"])
    busier = answer(cli, growing_run(), "--peak-rps", 3 * said["peak_rps"], "--price", 200)
    assert (busier["growth_pct"], busier["to_add"]) == (said["growth_pct"], busier["servers"] - 4)
    assert f"for £{200 * busier['to_add']:,} a month" in busier["verdict"]


def test_only_replicas_that_are_surely_spare_can_go(cli):
    said = answer(cli, growing_run(12), "--price", 100)
    assert 0 < said["to_remove"] < 12 - said["servers_high"]
    assert (
        f"could go for at least three months, which saves £{100 * said['to_remove']}"
        in said["verdict"]
    )


def test_chance_is_no_peak_but_a_burst_is():
    minutes = np.random.default_rng(0).poisson(120, 10_000) / 60
    assert minutes.max() > 2.6
    assert steady_rates(minutes, 60).max() == pytest.approx(2, rel=0.06)
    minutes[5000] = 5
    assert steady_rates(minutes, 60).max() == pytest.approx(5)


def test_a_cheaper_card_is_found_and_its_command_gives_the_same_bill(cli, observe):
    asked = (history_at(), "--gpu", "4090", "--price", 900, "--peak-rps", 20)
    option = observe(*asked, "--json").json["cheaper"][0]
    assert (option["model"], option["precision"]) == ("Llama 3.1 8B", "int4")
    text = observe(*asked).out.replace("\\\n", "")
    (command,) = (
        x.partition("sizeup ")[2] for x in text.splitlines() if x.startswith("To compare")
    )
    own, rival, *_ = cli(*shlex.split(command), "--json").json["candidates"]
    assert (own["source"], own["server_price"]) == ("observed", 900)
    assert (rival["hardware"], rival["servers"]) == (option["hardware"], option["servers"])
    assert rival["monthly_cost"] == pytest.approx(option["monthly_cost"], rel=1e-3)


def test_the_default_answer_is_short(observe):
    lines = observe(history_at(), "--gpu", "4090").out.splitlines()
    assert len(lines) <= 30
    assert max(map(len, lines)) <= 100


def test_compare_plan_and_predict_take_its_workload_and_traffic(cli):
    name, alone = stored(growing_run()), answer(cli, growing_run())
    beside = cli("compare", name, "mistral-7b", "--json").json
    assert (beside["peak_rps"], beside["a"]["servers"]) == (alone["peak_rps"], alone["servers"])
    assert (beside["b"]["hardware"], beside["outcome"] != "not_enough_evidence") == (
        "RTX 4090",
        True,
    )
    assert f"--workload {name}" in beside["measure_commands"][0]

    one = ("--model", "llama-3.1-8b", "--gpu", "4090", "--precision", "int4", "--spares", 0)
    plan = cli("plan", "--workload", name, "--api-spend", 5000, *one, "--json").json
    assert (plan["options"][0]["source"], plan["options"][0]["servers"]) == (
        "observed",
        alone["servers"],
    )

    same, longer = (cli("predict", name, *x, "--json").json for x in ((), ("--output-tokens", 400)))
    assert same["capacity_rps"]["value"] == pytest.approx(alone["capacity_rps"]["value"], rel=0.02)
    assert longer["capacity_rps"]["value"] < 0.8 * same["capacity_rps"]["value"]
    assert cli("deploy", name).status == 0
    assert cli("compare", name, name, "--fail-if-worse").status == 3


def test_measure_and_tune_send_requests_like_the_observed_ones(stand_in):
    run = run_at()
    request = TuneRequest(models=(stand_in("m"),), workload=WorkloadOptions(name=stored(run)))
    assert tuning.order_to_tune(Library(), request)[0].workload == run.workload
    assert orders.order_to_measure(Library(), request.baseline())[0].sla == CHAT.sla
    sent = list(itertools.islice(prompts.requests(run.workload, Upload(), 0), 600))
    words = [sum(len(x.content.split()) for x in each.messages) for each in sent]
    assert (np.mean(words), np.mean([each[1] for each in sent])) == pytest.approx(
        (900, 200), rel=0.08
    )
    assert np.std(words) == pytest.approx(320, rel=0.3)
    even = build_workload(WorkloadOptions(name=run.id, length_spread=0), [run])[0]
    assert not even.prompt_sizes


def test_lengths_that_never_vary_do_not_fill_their_bucket():
    workload = run_at(case=replace(CHAT, spread=0.0)).workload
    assert max(*workload.prompt_sizes, *workload.answer_sizes) < 1.05


def test_a_link_and_a_bundle_keep_the_answer(cli, tmp_path, monkeypatch):
    name = stored(growing_run())
    said = cli("compare", name, "--share", "--json").json
    cli("links", said["url"], "--export", tmp_path / "link.md")
    page = one_line((tmp_path / "link.md").read_text())
    assert all(
        x in page for x in ("Your 4 servers meet the speed target", "Plan for 1 more server")
    )
    assert cli("compare", name, "--export", tmp_path / "budget.xlsx").status == 0
    cli("export", name, "--output", tmp_path / "runs.sizeup")
    monkeypatch.setenv("SIZEUP_STORE", str(tmp_path / "other.sqlite"))
    cli("import", tmp_path / "runs.sizeup")
    assert cli("compare", name, "--json").json["verdict"] == said["verdict"]


def test_speculation_and_unlike_replicas_widen_the_range():
    plain, sizes = history_at(), [{"kv_cache_size_tokens": x} for x in ("100000", "300000")]
    speculating = replace(plain, counts=plain.counts | {"draft_tokens": plain.counts["started"]})
    for history in (speculating, replace(plain, cache_configs=sizes)):
        run = observed_run(history, gpu="RTX 4090")
        assert run.observation.fit_error > 1.1 * run_at().observation.fit_error
        assert "wider" in run.warnings[0]


def test_failed_requests_miss_the_sla(cli):
    run = run_at()
    (period,) = run.observation.periods
    failing = msgspec.structs.replace(period, failed=0.05 * period.requests)
    seen = msgspec.structs.replace(run.observation, periods=(failing,))
    said = answer(cli, msgspec.structs.replace(run, observation=seen))
    assert (said["meets_sla"], "5% of the requests failed" in said["verdict"]) == (False, True)


def test_bursty_arrivals_are_seen_and_lower_the_capacity():
    bursty = observed_run(history_at(burstiness=3.0), gpu="RTX 4090")
    assert (bursty.workload.arrival, run_at().workload.arrival) == ("bursty", "poisson")
    truth = observed_servers.true_capacity(CHAT, 4000, 3.0)
    assert truth < 0.85 * true_capacity(CHAT)
    assert capacity(bursty, CHAT.sla).value == pytest.approx(truth, rel=0.2)


def with_traffic(change):
    """Returns a run of three weeks of steady traffic, after `change` has edited its minutes."""
    traffic_rps = 2 + np.sin(2 * np.pi * np.arange(21 * 1440) / 1440)
    change(traffic_rps)
    history = replace(history_at(), traffic_rps=traffic_rps, traffic_step_s=60)
    return observed_run(history, gpu="RTX 4090", sla=CHAT.sla)


@pytest.mark.parametrize(
    ("minutes", "factor", "peak_rps", "remark"),
    [
        (slice(360, 362), 5, 3, "Traffic reached 15 req/s on"),
        (slice(-2520, -2518), 5, 15, "no other day of that week passed 3 req/s"),
        (slice(-3 * 1440, None), 2, 6, "The last two days had 2 times the traffic"),
    ],
)
def test_a_spike_or_a_jump_is_named(cli, minutes, factor, peak_rps, remark):
    said = answer(cli, with_traffic(lambda rps: np.multiply(rps[minutes], factor, rps[minutes])))
    assert said["peak_rps"] == pytest.approx(peak_rps, rel=0.02)
    assert [remark in warning for warning in said["warnings"]] == [True]


def test_rare_scrapes_do_not_raise_the_peak(cli):
    history = replace(history_at(), traffic_rps=np.full(1000, 2.0), traffic_step_s=120)
    assert answer(cli, observed_run(history))["peak_rps"] == pytest.approx(2)


def test_a_server_that_falls_behind_is_sized_for_what_arrives(cli):
    offered_rps = 2.5 * true_capacity(CHAT)
    times_s = observed_servers.arrivals(lambda at: np.full(len(at), offered_rps), 200, 0)
    readings = observed_servers.Server(CHAT).serve(times_s, 0, 1, 200)[100:]
    history = scraping.history_of(CHAT.checkpoint, [dict(enumerate(readings))], 1)
    said = answer(cli, observed_run(history, sla=CHAT.sla))
    assert said["peak_rps"] == pytest.approx(offered_rps, rel=0.1)
    assert (said["meets_sla"], 2 <= said["to_add"] <= 4) == (False, True)


def test_uneven_load_is_evened_out_before_anything_is_bought(cli):
    said = answer(cli, run_at((0.95, 0.2, 0.2)))
    assert "Spread the load evenly, and these replicas are enough" in said["verdict"]


def test_a_reader_is_told_first_that_the_metrics_had_stopped(cli, tmp_path):
    run = observed_run(replace(history_at(), ended_s=history_at().ended_s - 3 * 86_400))
    url = cli("compare", stored(run), "--share", "--json").json["url"]
    with Library().open() as db:
        (warning,) = load_link(db, url.partition("link=")[2]).report.brief.warnings
    assert "The metrics stopped 3 days before" in warning


def test_replicas_stay_while_growth_that_would_need_them_is_not_ruled_out(cli):
    days = np.arange(14 * 1440) / 1440
    luck = np.exp(np.random.default_rng(0).normal(0, 0.2, 14))[days.astype(int)]
    rps = 2 * true_capacity(CHAT) * 1.3 ** (days / 30) * luck
    history = replace(history_at(), traffic_rps=rps, traffic_step_s=60)
    run = observed_run(history, sla=CHAT.sla, replicas=8)
    said, growth = answer(cli, run), run.observation.profile_detail.growth
    assert growth.low < 0 < 30 < growth.high
    assert (said["servers"] < 7, said["to_remove"]) == (True, 0)


def test_gaps_are_not_a_week_of_traffic(cli):
    rps = np.full(19 * 1440, 1.0)
    rps[60:-120] = np.nan
    history = replace(history_at(), traffic_rps=rps, traffic_step_s=60, notes=("It has gaps.",))
    said = answer(cli, observed_run(history, sla=CHAT.sla, replicas=4))
    assert (said["to_remove"], "Only 2 h of traffic" in said["verdict"]) == (None, True)
    assert "It has gaps." in said["warnings"]


def test_a_server_that_generates_nothing_is_refused():
    counts = history_at().counts
    history = replace(history_at(), counts=counts | {"generated_tokens": 0 * counts["started"]})
    with pytest.raises(InputError, match="generated no tokens"):
        observed_run(history)


def test_the_details_do_not_contradict_a_miss(cli):
    text = cli("compare", stored(run_at()), "--sla", "tpot:p99<=1ms", "--full").out
    assert "misses the SLA" in text
    assert not any(words in text for words in ("Meets the SLA", "at its best load", "Peak ÷"))
