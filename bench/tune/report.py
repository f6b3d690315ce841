"""A tuning as words, tables and JSON."""

from collections.abc import Mapping
from typing import Any

from bench import wording
from bench.compare import cost
from bench.compare.decision import Decision
from bench.compare.report.amounts import marked, money
from bench.core.document import Section, Table
from bench.core.run import Run
from bench.core.setups import EngineSettings
from bench.core.tuning import TUNABLE, SettingEffect, Trial, Tuning, changes
from bench.report.run_json import plain, run_json


def title(tuning: Tuning) -> str:
    return f"{tuning.model}, tuned for {tuning.workload.label} with {tuning.sla.describe()}"


def _setting(tuning: Tuning, name: str, settings: EngineSettings) -> str:
    return wording.setting_value(name, getattr(settings, name), tuning.defaults.get(name))


def _changed(tuning: Tuning, settings: EngineSettings) -> str:
    names = changes(tuning.trials[0].settings, settings)
    return wording.listed([_setting(tuning, name, settings) for name in names])


def _started_from(tuning: Tuning) -> str:
    given = tuning.trials[0].settings
    return wording.listed(
        [wording.setting_value(x, value) for x in TUNABLE if (value := getattr(given, x))]
    )


def headline(tuning: Tuning) -> str:
    gain = tuning.gain
    if not tuning.trials:
        return "No trial has given a run."
    if not tuning.is_finished:
        return f"It has not finished: {wording.count(len(tuning.trials), 'trial')} so far."
    best = _changed(tuning, tuning.trials[tuning.challenger or 0].settings)
    if not tuning.baseline:
        return f"The baseline gave no run. Serve it with {best}."
    if gain.is_shown and gain.value is None:
        return f"Serve it with {best}: the baseline met the SLA at no load that was tried."
    if gain.is_shown:
        return f"Serve it with {best}, for {wording.tuning_gain(gain)}."
    if tuning.only_the_baseline_ran:
        return "No other settings gave a run, so nothing was tuned. The trials say why."
    if not tuning.meets_the_sla:
        return "Nothing that was tried meets the SLA. Loosen it, or try a smaller model."
    own = "Your settings" if _started_from(tuning) else "The defaults"
    if not tuning.challenger and gain.value is None:
        return "There was no time to try other settings."
    if not tuning.challenger and len(tuning.trials) == 1:
        return f"{own} stand: the simulator found nothing better to try."
    if not tuning.challenger:
        return f"{own} are as good as anything tried."
    if gain.value is None:
        return f"No gain is claimed. The best trial had {best}, but it could not be checked."
    if gain.high and gain.high <= 1.1:
        return (
            f"{own} are as good as anything tried. The best trial had {wording.tuning_gain(gain)}."
        )
    return (
        f"No gain is shown. Measured afresh, {best} gave {wording.tuning_gain(gain)}. "
        "A longer budget would narrow that."
    )


def saving(pair: Decision) -> str:
    """`pair` is the baseline against the best, at the user's traffic and prices."""
    given, (before, after) = pair.question.assumptions, (side.bill for side in pair.assessments)
    price, said = cost.price_in_use(pair.assessments[1], given), []
    if before.servers and after.servers:
        fleet = wording.count(after.servers, "server")
        at = f"At {wording.number(given.peak)} req/s"
        if after.servers >= before.servers:
            said.append(
                f"{at} the budget is {fleet}, and the baseline's {before.servers:,}: no saving."
            )
        elif before.monthly and after.monthly:
            less = marked(money(before.monthly - after.monthly, given), price)
            said.append(
                f"{at} the budget is {fleet} in place of {before.servers:,}, which saves {less} a "
                "month."
            )
            # Budgets count from the low end of each capacity, which a thin baseline flatters.
            if before.lowest_monthly and before.lowest_monthly < before.monthly:
                least = money(max(0, before.lowest_monthly - after.monthly), given)
                said.append(f"If the baseline is at the top of its interval, that is {least}.")
        else:
            said.append(f"{at} the budget is {fleet} in place of {before.servers:,}.")
    if before.per_1000_requests_full and after.per_1000_requests_full:
        now, was = (money(x.per_1000_requests_full, given) for x in (after, before))
        said.append(f"At full load, 1,000 requests cost {marked(now, price)} in place of {was}.")
    return " ".join(said)


def _result(trial: Trial) -> str:
    if trial.failure:
        return f"Failed. {trial.failure}"
    if trial.capacity_rps is None:
        figure = "too few requests to tell"
    else:
        figure = f"{wording.number(trial.capacity_rps)} req/s" if trial.capacity_rps else "missed"
    return f"{figure}. Ruled out: {trial.lost_accuracy}" if trial.lost_accuracy else figure


def so_far(tuning: Tuning) -> str:
    results = ("failed" if trial.failure else _result(trial) for trial in tuning.trials)
    return f"{tuning.model}'s trials: {'; '.join(results)}."


def trials_section(tuning: Tuning) -> Section:
    def row(label: str, trial: Trial) -> list[str]:
        baseline = f"Baseline: {_started_from(tuning) or 'the defaults'}"
        tried = _changed(tuning, trial.settings)
        tried = tried[0].upper() + tried[1:] if tried else baseline
        return [label, tried, trial.why, _result(trial), trial.run or ""]

    rows = [row(f"Trial {n}", trial) for n, trial in enumerate(tuning.trials, 1)]
    rows += [row(f"Check {n}", trial) for n, trial in enumerate(tuning.checks, 1)]
    took = f"{wording.duration(tuning.spent_s)} of {wording.duration(tuning.budget_s)}"
    return Section(
        title="Trials",
        table=Table(["", "Settings", "Why", "Capacity", "Run"], rows),
        footnote=f"The best of several short trials looks better than it is, so only the checks "
        f"count towards the gain. It took {took}.",
    )


def what_mattered(tuning: Tuning) -> Section | None:
    def sentence(effect: SettingEffect) -> str:
        setting = _setting(tuning, effect.setting, tuning.trials[tuning.challenger or 0].settings)
        how = "by the trials" if effect.by == "measured" else "as simulated"
        worth = f"is worth {effect.factor:.2f}×" if effect.factor else "is needed to meet the SLA"
        return f"{setting[0].upper()}{setting[1:]} {worth}, {how}."

    points = [*map(sentence, tuning.effects), *tuning.notes]
    return Section(title="What mattered", points=points) if points else None


def list_table(tunings: Mapping[str, Tuning]) -> Table:
    rows = [[x.id, title(x), wording.age(x.created_at), headline(x)] for x in tunings.values()]
    return Table(["Id", "Tuning", "Started", "Result"], rows)


def tuning_json(tuning: Tuning, runs: Mapping[str, Run], pair: Decision | None) -> dict[str, Any]:
    """`runs` are its baseline and its best, where the store still has them."""

    def run(name: str | None) -> dict[str, Any] | None:
        return run_json(runs[name], tuning.sla) if name and name in runs else None

    bills = [side.bill.monthly for side in pair.assessments] if pair else [None]
    known = [bill for bill in bills if bill is not None]
    return {
        "id": tuning.id,
        "model": tuning.model,
        "state": "finished" if tuning.is_finished else "incomplete",
        "verdict": headline(tuning),
        "sla": str(tuning.sla),
        "baseline": run(tuning.baseline),
        "best": run(tuning.best),
        "improved": tuning.gain.is_shown,
        "gain": {name: getattr(tuning.gain, name) for name in ("value", "low", "high")},
        "monthly_saving": known[0] - known[1] if len(known) == 2 else None,
        "currency": pair.question.assumptions.currency if pair else None,
        "trials": plain(tuning.trials),
        "checks": plain(tuning.checks),
        "effects": plain(tuning.effects),
        "notes": list(tuning.notes),
        "budget_s": tuning.budget_s,
        "spent_s": tuning.spent_s,
    }
