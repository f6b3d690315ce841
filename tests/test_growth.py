"""The growth of a traffic profile."""

import json
import re

import numpy as np
import pytest

from bench.stats.growth import growth_of

MONTHLY_PCT = 100 * (1.04 ** (365 / 12 / 7) - 1)


def hours(days, weekly=1.04, noise=0.02, seed=0):
    at = np.arange(24 * days) / 24
    luck = np.exp(np.random.default_rng(seed).normal(0, noise, days))[at.astype(int)]
    cycle = (1.2 - np.cos(2 * np.pi * at)) * np.where(at % 7 >= 5, 0.4, 1)
    return 3600 * cycle * weekly ** (at / 7) * luck


@pytest.mark.parametrize("days", [14, 17, 30, 200])
def test_cycles_are_not_taken_for_growth(days):
    growing, flat = (growth_of(hours(days, weekly, 0), 3600) for weekly in (1.04, 1))
    assert growing.for_budget == pytest.approx(MONTHLY_PCT, abs=0.3)
    assert (flat.pct, flat.for_budget) == (0, 0)


def test_the_interval_holds_the_truth_and_noise_is_rarely_growth():
    found = [growth_of(hours(28, noise=0.05, seed=seed), 3600) for seed in range(100)]
    assert np.mean([each.low < MONTHLY_PCT < each.high for each in found]) >= 0.93
    flat = [growth_of(hours(28, 1, 0.05, seed), 3600) for seed in range(100)]
    assert sum(each.for_budget > 0 for each in flat) <= 4


def test_a_holiday_an_outage_and_a_gap_do_not_move_it():
    rates = hours(30)
    rates[24:48] *= 0.3
    rates[660:680], rates[300:400] = 0, np.nan
    assert growth_of(rates, 3600).pct == pytest.approx(MONTHLY_PCT, abs=3)


def test_long_rows_and_short_profiles():
    assert growth_of(hours(11), 3600) is None
    daily, weekly = (hours(56).reshape(-1, rows).mean(axis=1) for rows in (24, 168))
    assert growth_of(daily, 86_400).pct == pytest.approx(MONTHLY_PCT, abs=2)
    assert growth_of(weekly, 7 * 86_400).pct == pytest.approx(MONTHLY_PCT, abs=2)
    assert growth_of(hours(30, 0.9), 3600).for_budget == 0


def test_an_uploaded_profile_is_budgeted_with_its_growth(cli, tmp_path):
    rows = (f"{1_790_000_000 + 3600 * n},{x:.0f}\n" for n, x in enumerate(hours(28)))
    (tmp_path / "traffic.csv").write_text(f"timestamp,requests (req/h)\n{''.join(rows)}")
    asked = ("compare", "mistral-7b", "--profile", tmp_path / "traffic.csv")
    found, flat = (cli(*asked, *x, "--json").json for x in ((), ("--assume", "growth_pct=0")))
    assert (found["growth_pct"], flat["growth_pct"]) == (pytest.approx(MONTHLY_PCT, abs=3), 0)
    assert found["candidates"][0]["yearly_cost"] > 2 * flat["candidates"][0]["yearly_cost"]
    assert "% a month" in cli(*asked).out


def test_the_brief_gives_the_growths_range_and_any_guess(cli, tmp_path):
    rows = (f"{1_790_000_000 + 3600 * n},{20 * x:.0f}\n" for n, x in enumerate(hours(28)))
    (tmp_path / "traffic.csv").write_text(f"timestamp,requests (req/h)\n{''.join(rows)}")
    request = {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Why?"},
        ]
    }

    def brief(*options, **fields):
        (tmp_path / "log.jsonl").write_text(json.dumps(request | fields))
        files = ("--profile", tmp_path / "traffic.csv", "--workload", tmp_path / "log.jsonl")
        cli("compare", "mistral-7b", *files, *options, "--export", tmp_path / "brief.md")
        return (tmp_path / "brief.md").read_text()

    def dearest_year(text):
        return int(re.search(r"the first year £[\d,]+ to £([\d,]+)", text)[1].replace(",", ""))

    guessed, logged = brief(max_tokens=300), brief(usage={"completion_tokens": 300})
    assert "length is a guess" in guessed
    assert "300 out" in logged
    assert "month 12 has" in guessed
    assert dearest_year(guessed) > 1.1 * dearest_year(brief("--assume", "growth_pct=18.61"))


@pytest.mark.parametrize(("days_ago", "factor"), [(20, 100), (15, 2), (9, 2), (5, 3), (12, 0.5)])
@pytest.mark.parametrize("weekly", [1, 1.04])
def test_a_sudden_jump_is_not_growth(days_ago, factor, weekly):
    rates = hours(30, weekly)
    rates[-24 * days_ago :] *= factor
    found, truth = growth_of(rates, 3600), MONTHLY_PCT if weekly > 1 else 0
    assert found.low < truth < found.high < truth + 25


def test_growth_that_has_ended_is_not_carried_on():
    rates = hours(42, 1) * 1.3 ** np.minimum(np.arange(42 * 24) / 168, 3.5)
    assert growth_of(rates, 3600).for_budget == 0
