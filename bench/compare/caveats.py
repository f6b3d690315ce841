"""The rules that find what must be said beside a verdict.

`notes` holds the sentences.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from bench.compare import cost, notes, unpaired_logs
from bench.compare.assessment import Assessment, with_load_tests, with_servers
from bench.compare.bill_wording import is_only_a_maximum
from bench.compare.fairness import set_up_differences
from bench.compare.pairwise import differ_in_cards
from bench.core import thinking
from bench.core.assumptions import Assumptions
from bench.core.candidate_names import traits_in_names
from bench.core.evaluation import Score
from bench.core.evidence import HostedApi, TypedIn
from bench.core.note import Note, without_repeats
from bench.core.old_warnings import TRACE_BY_ITS_AVERAGE
from bench.core.question import Question
from bench.core.run import Run
from bench.core.setups import ADVANCED_SETTINGS, ENGINE_ARGS
from bench.core.sla import Sla
from bench.stats.capacity import throughput_cap
from bench.stats.latency import step_for_load

UNLIKE_ANSWER_LENGTHS = 1.25
"""Answers that are this many times as long as a rival's skew a comparison of speed."""


def find_caveats(question: Question, assessments: Sequence[Assessment]) -> list[Note]:
    """Finds every caveat on a comparison, in the order in which they are shown."""
    assumptions = question.assumptions
    tested = _tested(assessments)
    return without_repeats(
        [
            *_typed_capacities(assessments),
            *_one_price_for_unlike_servers(assessments, assumptions),
            *_endpoints_priced_as_servers(assessments),
            *_own_cards(tested, question),
            *_comparability(tested),
            *_missing_prices(tested, assumptions),
            *_thinking(assessments, assumptions),
            *_unlike_settings(assessments),
            *_caches(tested),
            *_tuning(assessments, assumptions.sla),
            *_hosts(tested),
            *_soft_capacities(tested),
            *_answer_lengths(tested),
            *_notes_on_runs(assessments),
            *accuracy_caveats(assessments, question.task),
        ]
    )


def _tested(assessments: Sequence[Assessment]) -> list[Assessment]:
    """Leaves out the candidates that have no load test behind them, real or predicted."""
    return [each for each, _ in with_load_tests(assessments)]


# Where the figures come from


def _typed_capacities(assessments: Sequence[Assessment]) -> Iterator[Note]:
    if any(isinstance(each.evidence, TypedIn) for each in assessments):
        yield notes.CapacityTypedIn()


def _soft_capacities(tested: Sequence[Assessment]) -> Iterator[Note]:
    if ceilings := tuple(each.name for each in tested if each.capacity.is_only_an_upper_bound):
        yield notes.OptimisticCeiling(ceilings)
    untested = (each for each in tested if each.capacity.kind == "at_least")
    if names := tuple(each.name for each in untested if is_only_a_maximum(each.bill)):
        yield notes.LimitNotReached(names)
    for each in tested:
        prediction = each.simulated.prediction if each.simulated else None
        if prediction and prediction.most_at_once:
            yield notes.HeldToTestedClients(each.name, prediction.most_at_once)
    for each, run in with_load_tests(tested):
        found = each.capacity
        is_from_a_summary = found.value and found.low is None and found.kind != "ceiling"
        if is_from_a_summary and throughput_cap(run) == math.inf:
            yield notes.CompletedLoadUnknown(each.name)


# Prices


def _one_price_for_unlike_servers(
    candidates: Sequence[Assessment], assumptions: Assumptions
) -> Iterator[Note]:
    """Finds the first two kinds of hardware that have the same price."""
    priced = [
        (candidate.hardware, price.money)
        for candidate in candidates
        if candidate.hardware and (price := cost.price_in_use(candidate, assumptions))
    ]
    for (first, first_price), (second, second_price) in itertools.combinations(priced, 2):
        if first != second and first_price == second_price:
            yield notes.OnePriceForUnlikeServers(first, second, first_price, assumptions.pay)
            return


def _endpoints_priced_as_servers(assessments: Sequence[Assessment]) -> Iterator[Note]:
    """Finds endpoints that state no hardware beside rivals that do: they may lead to an API."""
    if not any(each.hardware for each in assessments):
        return
    for each in with_servers(assessments):
        if each.evidence.setup.endpoint and not each.hardware:
            yield notes.EndpointPricedAsServer(each.name)


def _missing_prices(tested: Sequence[Assessment], assumptions: Assumptions) -> Iterator[Note]:
    servers = with_servers(tested)
    unpriced = [each for each in servers if each.price is None]
    if assumptions.priority != "cost" or len(servers) < 2 or not unpriced:
        return
    hardware_differs = len({each.hardware for each in servers} - {None}) > 1
    money_plays_no_part = (
        not assumptions.peak and len(unpriced) == len(servers) and not differ_in_cards(servers)
    )
    if hardware_differs and money_plays_no_part:
        yield notes.ServersTakenToCostTheSame()


def _own_cards(tested: Sequence[Assessment], question: Question) -> Iterator[Note]:
    has_weighed_owning = question.assumptions.pay == "own" or question.is_a_plan
    if not has_weighed_owning and any(each.bill.monthly for each in tested if each.replicas):
        yield notes.OwnCardsCostedAsRented()


# Whether the runs can be compared


def _comparability(tested: Sequence[Assessment]) -> Iterator[Note]:
    if differences := set_up_differences(tested):
        yield notes.NotLikeForLike(tuple(differences))
    servers = with_servers(tested)
    if len(servers) > 1 and not any(each.evidence.setup.gpu for each in servers):
        yield notes.GpusNotStated(len(servers))
    if len({each.evidence.id for each in tested}) < len(tested):
        yield notes.SameRunTwice(len(tested))


def _hosts(tested: Sequence[Assessment]) -> Iterator[Note]:
    host_by_name = tuple(
        (each.name, each.evidence.setup.host)
        for each in tested
        if each.evidence.source == "measured" and not each.evidence.setup.endpoint
    )
    if len({host for _, host in host_by_name}) > 1:
        yield notes.HostsDiffer(host_by_name)


def _answer_lengths(tested: Sequence[Assessment]) -> Iterator[Note]:
    """Compares the longest answers with the shortest. Thinking has its own notes."""
    lengths = [
        (tokens * (1 - (thinking.share_of(run) or 0.0)), each.name)
        for each, run in with_load_tests(tested)
        if (tokens := each.output_tokens)
    ]
    if not any(tokens for tokens, _ in lengths):
        return
    shortest, longest = min(lengths), max(lengths)
    if longest[0] >= UNLIKE_ANSWER_LENGTHS * shortest[0]:
        in_order = sorted((shortest, longest), key=lengths.index)
        (first_tokens, first_name), (second_tokens, second_name) = in_order
        yield notes.AnswerLengthsDiffer(first_name, first_tokens, second_name, second_tokens)


# Engine settings and tuning


def _unlike_settings(assessments: Sequence[Assessment]) -> Iterator[Note]:
    """Finds the rarer settings that differ, except those that a candidate's name already shows."""
    all_settings = [each.evidence.setup.settings for each in _tested(assessments)]
    unlike = [
        setting
        for setting in (*ADVANCED_SETTINGS, ENGINE_ARGS)
        if len({setting.value(settings) for settings in all_settings}) > 1
    ]
    if not unlike:
        return
    traits_shown = traits_in_names([each.evidence for each in assessments])
    for each, shown in zip(assessments, traits_shown, strict=True):
        settings = each.evidence.setup.settings
        traits = (str(setting.trait(settings)) for setting in unlike if setting.value(settings))
        not_shown = tuple(trait for trait in traits if trait not in shown)
        if each.run and not_shown:
            yield notes.SettingsDiffer(each.name, not_shown)


def _caches(tested: Sequence[Assessment]) -> Iterator[Note]:
    unscored = tuple(
        each.name
        for each in tested
        if each.evidence.setup.settings.kv_bits() < 16 and each.score is None
    )
    if unscored:
        yield notes.EightBitCacheNotScored(unscored)
    caching_differs = (
        len({each.evidence.setup.settings.prefix_caching == "off" for each in tested}) > 1
    )
    if caching_differs and any(each.evidence.workload.has_generated_words for each in tested):
        yield notes.PrefixCachingOnGeneratedWords()


def _tuning(assessments: Sequence[Assessment], sla: Sla) -> Iterator[Note]:
    tuned = [(each.name, run) for each, run in with_load_tests(assessments) if run.is_tuned]
    models = {run.model for _, run in with_load_tests(assessments) if run.part_of}
    untuned = tuple(
        each.name for each in with_servers(assessments) if each.evidence.model not in models
    )
    if tuned and untuned:
        yield notes.OnlySomeTuned(untuned)
    for name, run in tuned:
        if run.searched_sla and run.searched_sla != sla:
            yield notes.TunedForAnotherSla(name, run.searched_sla)


# Thinking


def _thinking(assessments: Sequence[Assessment], assumptions: Assumptions) -> Iterator[Note]:
    thinkers = [(each.name, run) for each, run in with_load_tests(assessments) if each.thinks]
    if any(limit.metric == "ttft" for limit in assumptions.sla.limits):
        yield from _what_ttft_includes(thinkers, assumptions.sla)
    has_untimed_api = any(isinstance(each.evidence, HostedApi) for each in assessments)
    borrows_lengths = has_untimed_api and not assumptions.output_tokens
    has_thinking_tokens = any(thinking.share_of(run) for _, run in thinkers)
    if (borrows_lengths or assumptions.api_output_price) and has_thinking_tokens:
        yield notes.ApiBilledForThinking()


def _what_ttft_includes(thinkers: Sequence[tuple[str, Run]], sla: Sla) -> Iterator[Note]:
    streaming, waits = [], []
    for name, run in thinkers:
        step = step_for_load(run, sla, None)
        if step and step.thinking and step.thinking.hidden:
            continue  # its TTFT includes the thinking
        streaming.append(name)
        if step and step.thinking and step.thinking.answer_ms is not None:
            waits.append(notes.AnswerWait(name, step.thinking.answer_ms, step.describe_load()))
    if streaming:
        yield notes.TtftEndsAtThinking(tuple(streaming), tuple(waits))


# One candidate's run


def _notes_on_run(run: Run, is_by_the_peak: bool) -> Iterator[notes.CandidateNote]:
    for warning in run.all_warnings():
        if not (is_by_the_peak and warning == TRACE_BY_ITS_AVERAGE):
            yield notes.StoredWarning(warning)
    is_of_a_trace = run.source == "measured" and run.workload.arrival == "trace"
    if is_of_a_trace and run.searched_sla and not is_by_the_peak:
        yield notes.MeasuredOnATrace()
    if run.state != "finished":
        yield notes.RunUnfinished(is_running=run.state == "running")
    if invalid := [step for step in run.steps if not (step.valid or step.set_aside)]:
        yield notes.InvalidSteps(len(invalid), invalid[0].invalid_reason)


def _notes_on_runs(assessments: Sequence[Assessment]) -> Iterator[Note]:
    """Finds the notes on each run. One that does not hold for all gets its candidate's name."""
    notes_by_run = [
        list(_notes_on_run(each.run, each.is_by_a_traces_peak)) if each.run else []
        for each in assessments
    ]
    for each, own_notes in zip(assessments, notes_by_run, strict=True):
        for note in own_notes:
            is_shared = all(note in other_notes for other_notes in notes_by_run)
            yield note if is_shared else replace(note, name=each.name)


# Accuracy


def accuracy_caveats(candidates: Sequence[Assessment], task: str) -> list[Note]:
    """Finds what the candidates' accuracies leave out, and what their cost rests on."""
    return without_repeats(
        [
            *unpaired_logs.find(candidates),
            *_scores_on_task([(each.name, each.score) for each in candidates], task),
            *_workload_far_from_task(candidates),
            *_scores_on_task([(each.name, each.safety) for each in candidates], ""),
        ]
    )


def _scores_on_task(scores: Sequence[tuple[str, Score | None]], task: str) -> Iterator[Note]:
    """Finds the notes on one task. `task` is its name, for when no candidate has a score yet."""
    scored = [(name, score) for name, score in scores if score]
    if scored:
        task = scored[0][1].task
    unscored = tuple(name for name, score in scores if not (score and score.marked))
    if task and unscored:
        yield notes.AccuracyUnknown(task, unscored)
    for name, score in scored:
        yield from _notes_on_score(name, score, task)
        for warning in score.warnings:
            is_shared = all(warning in other.warnings for _, other in scored)
            yield notes.StoredWarning(warning, name=None if is_shared else name)
    if len({score.numbers for _, score in scored}) > 1:
        yield notes.ItemsDiffer(task)


def _notes_on_score(name: str, score: Score, task: str) -> Iterator[Note]:
    if score.is_smoke_test:
        yield notes.SmokeTest(task)
    if score.judge:
        yield notes.ModelJudged(task, score.judge)
    counts = notes.ItemsWithoutAnswer(
        name=name,
        task=task,
        unreadable=score.count("unreadable"),
        cut_off=score.count("cut_off"),
        failed=score.count("failed") - score.unclear_verdicts,
        unasked=score.unasked,
    )
    if counts.unreadable or counts.cut_off or counts.failed or counts.unasked:
        yield counts
    if score.judge and score.unclear_verdicts:
        yield notes.JudgeUnclear(name, score.judge, score.unclear_verdicts)


def _workload_far_from_task(candidates: Sequence[Assessment]) -> Iterator[Note]:
    """Finds the first candidate whose cost of a correct answer is withheld for its lengths."""
    for candidate in candidates:
        if (score := candidate.score) and candidate.is_costed_at_other_lengths:
            costed = notes.Lengths(candidate.input_tokens, candidate.output_tokens)
            on_task = notes.Lengths(score.input_tokens, score.output_tokens)
            yield notes.WorkloadFarFromTask(notes.LengthGap(candidate.name, costed, on_task))
            return
