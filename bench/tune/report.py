"""Presents a tuning as sentences, tables and JSON."""

from collections.abc import Mapping
from typing import Any

from bench import wording
from bench.compare.decision import Decision
from bench.compare.report.amounts import money
from bench.compare.report.price_sources import price_sentences
from bench.core.document import Section, Table
from bench.core.run import Run
from bench.core.setups import EngineSettings
from bench.core.tuning import TUNABLE, SettingEffect, Trial, Tuning, changes
from bench.report.run_json import plain, run_json


def title(tuning: Tuning) -> str:
    return f"{tuning.model}, tuned for {tuning.workload.label} with {tuning.sla.describe()}"


def _setting(tuning: Tuning, name: str, settings: EngineSettings) -> str:
    return wording.setting_value(name, getattr(settings, name), tuning.defaults.get(name))


def _describe_changes(tuning: Tuning, settings: EngineSettings) -> str:
    names = changes(tuning.trials[0].settings, settings)
    return wording.listed([_setting(tuning, name, settings) for name in names])


def _describe_baseline(tuning: Tuning) -> str:
    """Words the tunable settings that the user gave. Returns "" if all were at their default."""
    settings = tuning.trials[0].settings
    return wording.listed(
        [
            wording.setting_value(name, value)
            for name in TUNABLE
            if (value := getattr(settings, name))
        ]
    )


def headline(tuning: Tuning) -> str:
    """Says in a sentence or two what the tuning found, and which settings to serve with."""
    gain = tuning.gain
    if not tuning.trials:
        return "No trial has given a run."
    if not tuning.is_finished:
        return f"It has not finished: {wording.count(len(tuning.trials), 'trial')} so far."
    best = _describe_changes(tuning, tuning.trials[tuning.challenger or 0].settings)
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
    baseline = "Your settings" if _describe_baseline(tuning) else "The defaults"
    if not tuning.challenger and gain.value is None:
        return "There was no time to try other settings."
    if not tuning.challenger and len(tuning.trials) == 1:
        return f"{baseline} stand: the simulator found nothing better to try."
    if not tuning.challenger:
        return f"{baseline} are as good as anything tried."
    if gain.value is None:
        return f"No gain is claimed. The best trial had {best}, but it could not be checked."
    if gain.high and gain.high <= 1.1:
        return (
            f"{baseline} are as good as anything tried. "
            f"The best trial had {wording.tuning_gain(gain)}."
        )
    return (
        f"No gain is shown. Measured afresh, {best} gave {wording.tuning_gain(gain)}. "
        "A longer budget would narrow that."
    )


def saving(pair: Decision) -> str:
    """Words the servers and the money that the tuned settings save.

    `pair` compares the baseline with the best, at the user's traffic and prices.
    """
    assumptions = pair.question.assumptions
    before, after = (assessed.bill for assessed in pair.assessments)
    sentences = []
    if before.servers and after.servers:
        fleet = wording.count(after.servers, "server")
        at_peak = f"At {wording.number(assumptions.peak)} req/s"
        if after.servers >= before.servers:
            sentences.append(
                f"{at_peak} the budget is {fleet}, and the baseline's {before.servers:,}: "
                "no saving."
            )
        elif before.monthly and after.monthly:
            saved = money(before.monthly - after.monthly, assumptions)
            sentences.append(
                f"{at_peak} the budget is {fleet} in place of {before.servers:,}, "
                f"which saves {saved} a month."
            )
            # Budgets count from the low end of each capacity, which a thin baseline flatters.
            if before.monthly_low and before.monthly_low < before.monthly:
                least = money(max(0, before.monthly_low - after.monthly), assumptions)
                sentences.append(
                    f"It may save only {least}, as the baseline's capacity is uncertain."
                )
        else:
            sentences.append(f"{at_peak} the budget is {fleet} in place of {before.servers:,}.")
    if before.per_1000_requests_full and after.per_1000_requests_full:
        tuned_cost = money(after.per_1000_requests_full, assumptions)
        baseline_cost = money(before.per_1000_requests_full, assumptions)
        sentences.append(
            f"At full load, 1,000 requests cost {tuned_cost} in place of {baseline_cost}."
        )
        sentences += price_sentences(pair.assessments, assumptions)
    return " ".join(sentences)


def _describe_result(trial: Trial) -> str:
    if trial.failure:
        return f"Failed. {trial.failure}"
    if trial.capacity_rps is None:
        figure = "too few requests to tell"
    else:
        figure = f"{wording.number(trial.capacity_rps)} req/s" if trial.capacity_rps else "missed"
    return f"{figure}. Ruled out: {trial.lost_accuracy}" if trial.lost_accuracy else figure


def so_far(tuning: Tuning) -> str:
    """Lists the result of each trial so far, in one sentence."""
    results = ("failed" if trial.failure else _describe_result(trial) for trial in tuning.trials)
    return f"{tuning.model}'s trials: {'; '.join(results)}."


def trials_section(tuning: Tuning) -> Section:
    """Returns a table of every trial and check."""

    def row(label: str, trial: Trial) -> list[str]:
        baseline = f"Baseline: {_describe_baseline(tuning) or 'the defaults'}"
        tried = _describe_changes(tuning, trial.settings)
        tried = tried[0].upper() + tried[1:] if tried else baseline
        return [label, tried, trial.why, _describe_result(trial), trial.run or ""]

    rows = [row(f"Trial {number}", trial) for number, trial in enumerate(tuning.trials, 1)]
    rows += [row(f"Check {number}", trial) for number, trial in enumerate(tuning.checks, 1)]
    took = f"{wording.duration(tuning.spent_s)} of {wording.duration(tuning.budget_s)}"
    return Section(
        title="Trials",
        table=Table(["", "Settings", "Why", "Capacity", "Run"], rows),
        footnote=f"The best of several short trials looks better than it is, so only the checks "
        f"count towards the gain. It took {took}.",
    )


def what_mattered(tuning: Tuning) -> Section | None:
    """Returns what each changed setting was worth, and the tuning's notes, if there are any."""

    def sentence(effect: SettingEffect) -> str:
        setting = _setting(tuning, effect.setting, tuning.trials[tuning.challenger or 0].settings)
        how = "by the trials" if effect.by == "measured" else "as simulated"
        worth = f"is worth {effect.factor:.2f}×" if effect.factor else "is needed to meet the SLA"
        return f"{setting[0].upper()}{setting[1:]} {worth}, {how}."

    points = [*map(sentence, tuning.effects), *tuning.notes]
    return Section(title="What mattered", points=points) if points else None


def _started(tuning: Tuning) -> str:
    return f"{tuning.created_at:%Y-%m-%d %H:%M} UTC" if tuning.created_at else ""


def label(tuning: Tuning) -> str:
    """Names a tuning for a picker: what was tuned, when, and its id."""
    return " · ".join(filter(None, (title(tuning), _started(tuning), tuning.id)))


def list_table(tunings: Mapping[str, Tuning]) -> Table:
    """Returns a table with a row for each tuning."""

    def row(tuning: Tuning) -> list[str]:
        precision = tuning.trials[0].settings.precision if tuning.trials else None
        return [tuning.id, title(tuning), precision or "", _started(tuning), headline(tuning)]

    headers = ["Id", "Tuning", "Precision", "Started", "Result"]
    return Table(headers, list(map(row, tunings.values())))


def tuning_json(tuning: Tuning, runs: Mapping[str, Run], pair: Decision | None) -> dict[str, Any]:
    """Returns a tuning as JSON. `runs` are its baseline and its best, if they are still stored."""

    def run(name: str | None) -> dict[str, Any] | None:
        return run_json(runs[name], tuning.sla) if name and name in runs else None

    bills = [assessed.bill.monthly for assessed in pair.assessments] if pair else [None]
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
