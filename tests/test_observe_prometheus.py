"""`observe` on real Prometheus, which is given a history to serve."""

import json
import time
from datetime import date, timedelta

import numpy as np
import pytest

from bench.observe.history import STARTED
from benchmarks import harness, observed_history
from benchmarks.observed_history import DAY_S, backfill, named
from tests.helpers import one_line
from tests.observed import CHAT, metrics_server, true_capacity

LOGIN = "me:open sesame"
ITS_BCRYPT_HASH = "$2b$04$1w/MMrQ73nExxVQXE7oWI.JndP8egCE04WJeJcxaT/x674REcsfs."
DAYS, STEP_S = 28, 60


def write_history(folder):
    """Models that grow, have the old names, run in two namespaces, or are scraped twice."""
    capacity_rps = true_capacity(CHAT)
    rates = capacity_rps * np.array([0.03, 0.15, 0.3, 0.5, 0.7])
    states = observed_history.steady_states(CHAT, rates, 1500)
    expected = observed_history.load(capacity_rps, STEP_S, 0, DAYS)
    times_s = time.time() // 1 - STEP_S * np.arange(len(expected))[::-1]
    series = {}

    def add(model, instance, seed, days, renamed=str, prefix="vllm:", **labels):
        labels |= {"model_name": model, "instance": instance}
        values = observed_history.replica(states, rates, expected, STEP_S, seed, 1000 + 77 * seed)
        for (name, edge), each in values.items():
            kept_days = days if name == STARTED else min(days, 2.2)
            each = np.where(times_s > times_s[-1] - kept_days * DAY_S, each, np.nan)
            each[-10_000:-9000] = np.nan  # Prometheus was down
            series[named((renamed(name), edge), labels, prefix)] = each

    add(CHAT.checkpoint, "gpu1:8000", 1, DAYS, job="vllm")
    add(CHAT.checkpoint, "gpu2:8000", 2, DAYS, job="vllm")
    add(CHAT.checkpoint, "gpu2:8000", 2, 2.2, job="scraped-twice")
    older = {"inter_token_latency_seconds_sum": "time_per_output_token_seconds_sum"}
    add('o"ld', "gpu3:8000", 3, 0.5, lambda name: older.get(name, name), "vllm_")
    add("twice", "gpu4:8000", 4, 0.3, namespace="prod.eu")
    add("twice", "gpu5:8000", 5, 0.3, namespace="staging")
    add("relabelled", "gpu6:8000", 6, 0.1, job="pods")
    add("relabelled", "gpu6:8000", 6, 0.1, job="monitor", container="vllm")
    backfill(folder, times_s, series | changing_servers(times_s))


def changing_servers(times_s):
    """Models whose last day is unlike the day of their peak, which was two and a half days ago."""
    capacity_rps, series = true_capacity(CHAT), {}
    rates = capacity_rps * np.array([0.03, 0.15, 0.3, 0.5, 0.7, 1.25])
    states = observed_history.steady_states(CHAT, rates, 1500)
    age = (times_s[-1] - times_s[-5000:]) / DAY_S

    def add(model, instance, share, is_up, **labels):
        labels |= {"model_name": model, "instance": instance}
        expected = capacity_rps * share * np.ones(len(age))
        for key, each in observed_history.replica(states, rates, expected, STEP_S, 0).items():
            if model == "slowed" and key[0] == "time_to_first_token_seconds_bucket":
                each = each if key[1] == np.inf else np.minimum(each, each[age > 0.5][-1])
            shown = np.where(is_up, each, np.nan)
            series[named(key, labels)] = np.append(np.full(len(times_s) - len(age), np.nan), shown)

    at_peak = abs(age - 2.5) < 0.1
    for model in ("scaled", "unscaled"):
        add(model, f"{model}:1", np.where(at_peak, 1.25, 0.3), age < 4)
    for n in (2, 3):
        add("scaled", f"scaled:{n}", 0.3, age < 0.2)
    add("slowed", "slowed:1", np.where(at_peak, 0.5, 0.3), age < 4)
    add("staged", "staged:1", 0.3, age < 4, namespace="prod")
    add("staged", "staged:2", 0.7, at_peak, namespace="staging")
    return series


@pytest.fixture(scope="module")
def url(need, tmp_path_factory):
    need((harness.TEST_PROGRAMS / "prometheus").exists(), "Prometheus")
    folder = tmp_path_factory.mktemp("prometheus")
    write_history(folder)
    (folder / "web.yml").write_text(json.dumps({"basic_auth_users": {"me": ITS_BCRYPT_HASH}}))
    with harness.real_prometheus(folder, web_config=folder / "web.yml", login=LOGIN) as address:
        yield address


@pytest.fixture
def observe(cli, url, monkeypatch):
    monkeypatch.setenv("LOGIN", LOGIN)
    asked = ("observe", "--prometheus", url, "--auth-env", "LOGIN", "--sla", CHAT.sla_text)
    return lambda *more: cli(*asked, *more)


def test_four_weeks_give_the_growth_and_the_date(observe):
    said = observe("--model", "llama", "--json").json
    assert (said["replicas"], said["model"], said["meets_sla"]) == (2, "Llama 3.1 8B", True)
    assert said["seconds"] == pytest.approx(DAYS * DAY_S, rel=0.01)  # over 11,000 points
    assert said["growth_pct_low"] < 18.6 < said["growth_pct_high"]
    assert said["growth_pct"] == pytest.approx(18.6, abs=4)
    assert said["peak_rps"] == pytest.approx(2 * 0.59 * true_capacity(CHAT), rel=0.1)
    assert said["capacity_rps"]["low"] < true_capacity(CHAT) < said["capacity_rps"]["high"]
    assert (said["input_tokens"], said["output_tokens"]) == pytest.approx((900, 200), rel=0.05)
    earliest, latest = (date.fromisoformat(said[f"full_on_{x}"]) for x in ("earliest", "latest"))
    assert earliest < date.today() + timedelta(91) < latest
    assert any("gaps of 17 h" in warning for warning in said["warnings"])

    shorter = observe("--model", "llama", "--since", "3d", "--json").json
    assert (shorter["growth_pct"], shorter["full_on"]) == (None, None)

    older = observe("--model", 'o"ld', "--json").json
    assert (older["replicas"], older["mean_tpot_ms"] > 5) == (1, True)

    several = observe()
    assert (several.status, "Several models" in several.err) == (2, True)
    assert "--label namespace=prod.eu" in one_line(observe("--model", "twice").err)
    prod = ("--model", "twice", "--label", "namespace=prod.eu", "--json")
    assert observe(*prod).json["replicas"] == 1
    assert observe(*prod, "--label", "namespace=staging").json["replicas"] == 2
    assert "no metrics from vLLM with those labels" in one_line(observe("--label", "job=x").err)


def test_the_verdict_is_for_the_replicas_as_they_are_now(observe):
    scaled, unscaled, slowed = (
        observe("--model", x, "--json").json for x in ("scaled", "unscaled", "slowed")
    )
    assert (scaled["replicas"], scaled["meets_sla"]) == (3, True)
    assert "Fewer replicas missed it around the peak of" in scaled["verdict"]
    assert (unscaled["meets_sla"], unscaled["to_add"]) == (False, 1)
    assert "around the peak of" in unscaled["verdict"]
    assert (slowed["meets_sla"], "Look for a fault" in slowed["verdict"]) == (False, True)


def test_series_that_may_not_belong_together_are_asked_about(observe):
    assert "--label namespace=prod" in one_line(observe("--model", "staged").err)
    assert "--label job=monitor" in one_line(observe("--model", "relabelled").err)
    assert observe("--model", "relabelled", "--label", "job=pods", "--json").json["replicas"] == 1


def test_something_else_is_not_taken_for_prometheus(cli):
    with metrics_server(lambda _: "") as vllm, metrics_server(str, "Bearer secret") as guarded:
        assert "To watch vLLM itself" in one_line(cli("observe", "--prometheus", vllm.url).err)
        assert "--auth-env" in one_line(cli("observe", "--prometheus", guarded.url).err)
