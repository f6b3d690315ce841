"""The choice of trials, the gain and the schedule, with no engine."""

import numpy as np
import pytest
from msgspec.structs import replace

from bench.core import catalogue
from bench.core.setups import EngineSettings, Setup
from bench.core.sla import parse_sla
from bench.core.tuning import KV_CACHE, SEQUENCES, SHARE, TOKENS, Trial, TuningScope, changes
from bench.memory.fit import SMALL_CARD
from bench.tune import schedule
from bench.tune.findings import lost_accuracy
from bench.tune.gain import gain
from bench.tune.space import SettingsSpace, space_for
from bench.tune.trial_search import TrialSearch, TriedSettings
from benchmarks.tuning_servers import CASES
from benchmarks.tuning_trials import measure, new_tuning, space_of
from tests.scores import scored

POOR_START = CASES["API from 4 sequences, 4090"]
CACHE_BOUND = CASES["Batch summaries, FP8 cache allowed, L4"]


def tried(case, settings, seed=0, seconds=180):
    return TriedSettings(
        settings, measure(case, settings, seconds, seed, np.random.default_rng(seed))
    )


def searched(case, space, fails=lambda settings: False):
    search = TrialSearch(space, case.sla, [])
    while proposal := search.next_trial():
        settings = proposal.settings
        search.tried.append(
            TriedSettings(settings, None) if fails(settings) else tried(case, settings)
        )
    return search


def test_the_second_start_leaves_a_poor_one_behind_and_says_what_mattered():
    search = TrialSearch(
        space_of(POOR_START), POOR_START.sla, [tried(POOR_START, POOR_START.baseline)]
    )
    settings = search.next_trial().settings
    assert settings.max_num_seqs is None
    search.tried.append(tried(POOR_START, settings))
    assert search.best() == 1
    first, second = search.effects(tried(POOR_START, replace(settings, max_num_batched_tokens=512)))
    assert (second.setting, second.factor) == (TOKENS, pytest.approx(1, abs=0.4))
    assert first.setting == SEQUENCES
    assert first.factor > 5


def test_a_narrow_cache_is_tried_only_if_allowed_and_kept_settings_stay():
    allowed = space_of(CACHE_BOUND)
    search = searched(CACHE_BOUND, allowed)
    assert search.tried[search.best()].settings.kv_cache_dtype == "fp8"
    search = searched(CACHE_BOUND, allowed._replace(switches={}, keeps=(SEQUENCES,)))
    assert {x for one in search.tried for x in changes(allowed.baseline, one.settings)} == {TOKENS}


def test_a_setting_that_fails_to_start_costs_one_start():
    search = searched(CACHE_BOUND, space_of(CACHE_BOUND), lambda x: x.kv_cache_dtype)
    assert [one.run for one in search.tried].count(None) == 1
    assert search.tried[search.best()].settings.kv_cache_dtype is None


def test_a_baseline_that_does_not_start_is_made_leaner_but_not_for_ever():
    space = space_of(CACHE_BOUND)._replace(switches={})
    search = searched(CACHE_BOUND, space, lambda x: (x.max_num_seqs or 256) > 32)
    assert search.tried[search.best()].settings.max_num_seqs <= 32
    hopeless = searched(CACHE_BOUND, space, lambda x: True)
    assert (len(hopeless.tried), hopeless.best()) == (3, None)


@pytest.mark.parametrize("keeps", [(), (SEQUENCES,), (TOKENS,)])
@pytest.mark.parametrize(("sequences", "tokens"), [(None, None), (1, 1), (1000, None), (None, 64)])
def test_every_setting_on_offer_is_one_that_vllm_takes(sequences, tokens, keeps):
    given = EngineSettings(max_num_seqs=sequences, max_num_batched_tokens=tokens)
    space = SettingsSpace(given, SMALL_CARD, keeps=keeps)
    for one in space.along(TOKENS, given):
        for two in space.along(SEQUENCES, one):
            assert not set(keeps) & set(changes(given, two))
            assert (two.max_num_seqs or 0) <= (two.max_num_batched_tokens or 65_536)


def test_speculation_and_prefix_caching_are_tried_only_on_text_that_can_show_them():
    api, chat = (catalogue.workloads()[name] for name in ("api", "chatbot"))
    off = Setup(settings=EngineSettings(prefix_caching="off", gpu_memory_utilization=0.5))
    assert space_for(off, api).switches == {SHARE: None}
    assert space_for(off, chat, (), "fp8", 0.5).switches == {
        "prefix_caching": "on",
        KV_CACHE: "fp8",
    }


def test_a_gain_is_shown_only_where_there_is_one():
    def starts(settings, *seeds):
        return [tried(POOR_START, settings, seed, 400).run for seed in seeds]

    poor, good = POOR_START.baseline, replace(POOR_START.baseline, max_num_seqs=None)
    real = gain(starts(poor, 1, 2), starts(good, 3, 4), POOR_START.sla)
    assert real.is_shown
    assert real.low < 12 < real.high  # by long steps, 13.8 req/s against 1.14
    none = gain(starts(good, 1, 2), starts(good, 3, 4), POOR_START.sla)
    assert not none.is_shown
    assert none.low < 1 < none.high


def test_there_is_no_ratio_where_the_baseline_cannot_meet_the_sla():
    runs = [tried(POOR_START, POOR_START.baseline).run]
    assert gain(runs, runs, parse_sla("ttft:p50<=1ms")).value is None


@pytest.mark.parametrize("start_s", [1, 90, 400, 2000])
def test_the_trials_and_the_check_stay_within_the_budget(start_s):
    tuning = new_tuning(POOR_START)

    def start(seconds):
        spent = {"seconds": start_s + seconds, "start_s": start_s}
        return Trial(settings=EngineSettings(), why="", run="run", **spent)

    while len(tuning.trials) < 8 and schedule.has_time_for_a_trial(tuning):
        tuning = replace(tuning, trials=(*tuning.trials, start(schedule.trial_s(tuning))))
    tuning = replace(tuning, challenger=len(tuning.trials) - 1)
    while len(tuning.checks) < len(tuning.check_order) and (seconds := schedule.check_s(tuning)):
        tuning = replace(tuning, checks=(*tuning.checks, start(seconds)))
    assert tuning.spent_s <= tuning.budget_s + 1e-6
    assert len(tuning.checks) == (0 if start_s == 2000 else 4)


@pytest.mark.parametrize("budget_s", range(40, 70))
def test_a_further_trial_that_runs_over_does_not_cost_the_check(budget_s):
    tuning = replace(new_tuning(POOR_START), budget_s=budget_s)
    over = Trial(settings=EngineSettings(), why="", run="run", start_s=1, seconds=7)
    while schedule.has_time_for_a_trial(tuning):
        tuning = replace(tuning, trials=(*tuning.trials, over))
    assert schedule.check_s(replace(tuning, challenger=1))


@pytest.mark.parametrize(
    ("wrong", "tolerated", "said"),
    [(2, None, None), (30, None, "less accurate"), (30, 5, None), (2, 0.1, "may lose up to")],
)
def test_answers_that_change_are_held_against_the_baselines(wrong, tolerated, said):
    before, after = scored("1" * 1000), scored("0" * wrong + "1" * (1000 - wrong))
    found = lost_accuracy(before, after, TuningScope(tolerated_loss_pts=tolerated))
    assert said in found if said else found is None
