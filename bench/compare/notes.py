"""Every note that can stand beside a comparison, with its severity and its sentence.

The rules that find them are in `caveats` and `plausibility`. Candidates are given by name.
"""

from abc import abstractmethod
from typing import Literal, NamedTuple

from bench import wording
from bench.core.assumptions import PRICE_PERIODS, PaymentMethod
from bench.core.matching import Difference
from bench.core.money import Money
from bench.core.note import Note, Severity
from bench.core.sla import Sla
from bench.evaluate.accuracy_wording import unclear_verdicts
from bench.stats.token_floor import TokenFloor

Names = tuple[str, ...]


# Where the figures come from


class CapacityTypedIn(Note, frozen=True):
    code, severity = "capacity_typed_in", Severity.MEDIUM

    def text(self) -> str:
        return "The capacity was typed in, and has not been measured."


class ReadersCopy(Note, frozen=True):
    code, severity = "readers_copy", Severity.HIGH

    def text(self) -> str:
        return "You have changed the assumptions, so this is no longer the answer that was shared."


class OptimisticCeiling(Note, frozen=True):
    code, severity = "optimistic_ceiling", Severity.HIGH
    names: Names

    def text(self) -> str:
        return (
            f"The test of {wording.listed(self.names)} kept a fixed number of requests running. "
            "Real traffic is burstier, so a server will carry less within the SLA."
        )


class LimitNotReached(Note, frozen=True):
    code, severity = "limit_not_reached", Severity.HIGH
    names: Names

    def text(self) -> str:
        return (
            f"The benchmark of {wording.listed(self.names)} did not find the server's limit, so "
            "far fewer servers may be enough. Measure for longer before you budget."
        )


class HeldToTestedClients(Note, frozen=True):
    code, severity = "held_to_tested_clients", Severity.MEDIUM
    name: str
    clients: int

    def text(self) -> str:
        return (
            f"{self.name} was tested with at most {wording.count(self.clients, 'request')} at "
            "once, so the budget assumes that it can run no more. A full benchmark may show that "
            "fewer servers are enough."
        )


class CompletedLoadUnknown(Note, frozen=True):
    code, severity = "completed_load_unknown", Severity.MEDIUM
    name: str

    def text(self) -> str:
        return (
            f"The source for {self.name} says how many requests were sent, but not how many were "
            "completed. The server may not have kept up."
        )


# Prices


class OnePriceForUnlikeServers(Note, frozen=True):
    code, severity = "one_price_for_unlike_servers", Severity.HIGH
    first_hardware: str
    second_hardware: str
    price: Money
    pay: PaymentMethod

    def text(self) -> str:
        return (
            f"A server of {self.first_hardware} and one of {self.second_hardware} are both priced "
            f"at {self.price} {PRICE_PERIODS[self.pay]}. "
            "If they cost different amounts, give each its own price."
        )


class EndpointPricedAsServer(Note, frozen=True):
    code, severity = "endpoint_priced_as_server", Severity.HIGH
    name: str

    def text(self) -> str:
        return (
            f"{self.name} is costed as a server that you rent. If you pay for it by the token, "
            "give its prices for input and output tokens."
        )


class ServersTakenToCostTheSame(Note, frozen=True):
    code, severity = "servers_taken_to_cost_the_same", Severity.MEDIUM

    def text(self) -> str:
        return "The cards differ and have no prices, so they are compared on capacity alone."


# The user's own cards


class OwnCardsCostedAsRented(Note, frozen=True):
    code, severity = "own_cards_costed_as_rented", Severity.MEDIUM

    def text(self) -> str:
        return (
            "The monthly cost is what renting such cards would cost. To see the cost of owning "
            "them, with electricity, give their purchase price."
        )


# Whether the runs can be compared


class NotLikeForLike(Note, frozen=True):
    code, severity = "not_like_for_like", Severity.HIGH
    differences: tuple[Difference, ...]

    def text(self) -> str:
        differences = wording.listed(wording.differences(self.differences))
        return (
            f"These runs differ in {differences}. The gap between them may come from that, and "
            "not from the models."
        )


class GpusNotStated(Note, frozen=True):
    code, severity = "gpus_not_stated", Severity.HIGH
    runs: int

    def text(self) -> str:
        none = "Neither" if self.runs == 2 else "No"
        return f"{none} run says which GPU it ran on, so the hardware may differ."


class SameRunTwice(Note, frozen=True):
    code, severity = "same_run_twice", Severity.HIGH
    candidates: int

    def text(self) -> str:
        return f"{'Both' if self.candidates == 2 else 'Two'} candidates are the same run."


class HostsDiffer(Note, frozen=True):
    code, severity = "hosts_differ", Severity.MEDIUM
    host_by_name: tuple[tuple[str, str | None], ...]

    def text(self) -> str:
        where = [f"{name} on {host or 'another machine'}" for name, host in self.host_by_name]
        return (
            f"They were measured on different hosts: {wording.listed(where)}. Processors and "
            "cooling affect speed too, and the ranges shown do not allow for that."
        )


class AnswerLengthsDiffer(Note, frozen=True):
    code, severity = "answer_lengths_differ", Severity.MEDIUM
    first_name: str
    first_tokens: float
    second_name: str
    second_tokens: float

    def text(self) -> str:
        return (
            f"Answers averaged {self.first_tokens:,.0f} tokens for {self.first_name} and "
            f"{self.second_tokens:,.0f} for {self.second_name}. Shorter answers look faster."
        )


# Engine settings and tuning


class SettingsDiffer(Note, frozen=True):
    code, severity = "settings_differ", Severity.MEDIUM
    name: str
    traits: tuple[str, ...]

    def text(self) -> str:
        return f"The engine settings differ. For {self.name}: {wording.listed(self.traits)}."


class EightBitCacheNotScored(Note, frozen=True):
    code, severity = "eight_bit_cache_not_scored", Severity.MEDIUM
    names: Names

    def text(self) -> str:
        return (
            f"An 8-bit KV cache can change answers, and those of {wording.listed(self.names)} are "
            "not scored here. Compare on a task to see."
        )


class PrefixCachingOnGeneratedWords(Note, frozen=True):
    code, severity = "prefix_caching_on_generated_words", Severity.HIGH

    def text(self) -> str:
        return (
            "Prefix caching is compared on generated words, which share only the prefix that the "
            "workload sets. That says nothing of what it saves on real traffic: measure a file of "
            "your own requests."
        )


class OnlySomeTuned(Note, frozen=True):
    code, severity = "only_some_tuned", Severity.MEDIUM
    untuned: Names

    def text(self) -> str:
        return (
            f"Not every model's engine settings were tuned. Tuning {wording.listed(self.untuned)} "
            "too could change the answer."
        )


class TunedForAnotherSla(Note, frozen=True):
    code, severity = "tuned_for_another_sla", Severity.MEDIUM
    name: str
    sla: Sla

    def text(self) -> str:
        return f"{self.name} was tuned for {self.sla.describe()}, and not for this SLA."


# Thinking


class AnswerWait(NamedTuple):
    """How long a candidate's answer took to begin, after its thinking, at one load."""

    name: str
    median_ms: float
    load: str


class TtftEndsAtThinking(Note, frozen=True):
    code, severity = "ttft_ends_at_thinking", Severity.MEDIUM
    names: Names
    waits: tuple[AnswerWait, ...]

    def text(self) -> str:
        waits = "".join(
            f" At {wait.load}, the answers of {wait.name} typically began after "
            f"{wording.number(wait.median_ms)} ms."
            for wait in self.waits
        )
        return (
            f"For {wording.listed(self.names)}, the SLA times the start of thinking, and the "
            f"answer comes later.{waits} To limit that wait, put end-to-end time in the SLA."
        )


class ApiBilledForThinking(Note, frozen=True):
    code, severity = "api_billed_for_thinking", Severity.MEDIUM

    def text(self) -> str:
        return (
            "The hosted API is billed for as many output tokens as the other models write, "
            "including their thinking. If it thinks less, it will cost less."
        )


# One candidate's run or evaluation


class CandidateNote(Note, frozen=True, kw_only=True):
    """A note on one candidate's evidence, which opens with the candidate's name."""

    name: str | None = None
    """None where the same note holds for every candidate."""

    @abstractmethod
    def remark(self) -> str:
        """Words the note, without the name."""

    def text(self) -> str:
        return self.remark() if self.name is None else f"{self.name}: {self.remark()}"


class StoredWarning(CandidateNote, frozen=True):
    """A warning that a run or an evaluation carries as text, from when it was made."""

    code, severity = "stored_warning", Severity.MEDIUM
    warning: str

    def remark(self) -> str:
        return self.warning


class MeasuredOnATrace(CandidateNote, frozen=True):
    code, severity = "measured_on_a_trace", Severity.MEDIUM

    def remark(self) -> str:
        return (
            "The capacity is an average rate that already allows for the trace's bursts. If your "
            "traffic is given as the trace's peak, fewer servers may be enough."
        )


class RunUnfinished(CandidateNote, frozen=True):
    code, severity = "run_unfinished", Severity.MEDIUM
    is_running: bool

    def remark(self) -> str:
        return f"The run is {'still going' if self.is_running else 'incomplete'}."


class InvalidSteps(CandidateNote, frozen=True):
    code, severity = "invalid_steps", Severity.LOW
    steps: int
    first_reason: str | None

    def remark(self) -> str:
        return f"{wording.count(self.steps, 'step')} could not be used. {self.first_reason}"


# Accuracy


class AccuracyUnknown(Note, frozen=True):
    code, severity = "accuracy_unknown", Severity.HIGH
    task: str
    names: Names

    def text(self) -> str:
        return f"Accuracy on {self.task} is unknown for {wording.listed(self.names)}."


class SmokeTest(Note, frozen=True):
    code, severity = "smoke_test", Severity.HIGH
    task: str

    def text(self) -> str:
        return (
            f"The task “{self.task}” is a built-in smoke test with generated items. Use items of "
            "your own before you decide."
        )


class ModelJudged(Note, frozen=True):
    code, severity = "model_judged", Severity.MEDIUM
    task: str
    judge: str

    def text(self) -> str:
        return (
            f"The answers on {self.task} were marked by a model, {self.judge}. The ranges shown "
            "do not allow for its mistakes."
        )


class ItemsWithoutAnswer(Note, frozen=True, kw_only=True):
    code, severity = "items_without_answer", Severity.MEDIUM
    name: str
    task: str
    unreadable: int
    cut_off: int
    failed: int
    unasked: int

    def text(self) -> str:
        def counted(*counts: tuple[int, str]) -> str:
            return wording.listed([f"{count:,} {what}" for count, what in counts if count])

        clauses = []
        if wrong := counted((self.unreadable, "unreadable"), (self.cut_off, "cut off")):
            clauses.append(f"{wrong}, counted as not correct")
        if left_out := counted((self.failed, "failed"), (self.unasked, "not asked")):
            clauses.append(f"{left_out}, left out")
        return f"{self.name} on {self.task}: {'; '.join(clauses)}."


class JudgeUnclear(Note, frozen=True):
    code, severity = "judge_unclear", Severity.HIGH
    name: str
    judge: str
    answers: int

    def text(self) -> str:
        return f"{self.name}: {unclear_verdicts(self.judge, self.answers)}"


class ItemsDiffer(Note, frozen=True):
    code, severity = "items_differ", Severity.MEDIUM
    task: str

    def text(self) -> str:
        return (
            f"The models were not all asked the same items of {self.task}, so they are compared "
            "on the items that they share."
        )


class Lengths(NamedTuple):
    input_tokens: float | None
    output_tokens: float | None


class LengthGap(NamedTuple):
    name: str
    costed: Lengths
    on_task: Lengths


class WorkloadFarFromTask(Note, frozen=True):
    code, severity = "workload_far_from_task", Severity.HIGH
    gap: LengthGap

    def text(self) -> str:
        def worded(lengths: Lengths) -> str:
            tokens_in, tokens_out = (wording.number(round(n) if n else n) for n in lengths)
            return f"{tokens_in} tokens in and {tokens_out} out"

        name, costed, on_task = self.gap
        return (
            f"The cost of a correct answer is not shown. The bill of {name} is for requests of "
            f"{worded(costed)}, but the task's have {worded(on_task)}. Benchmark the task's own "
            "requests to see it."
        )


# Doubts about figures that Sizeup did not measure


def _reading(floor: TokenFloor) -> str:
    weights = "active weights" if floor.has_experts else "weights"
    return f"reading {floor.read_bytes / 1e9:.1f} GB of {weights} at {floor.bandwidth_gb_s:g} GB/s"


class LatencyUnderFloor(Note, frozen=True):
    code, severity = "latency_under_floor", Severity.MEDIUM
    model: str
    stated_ms: float
    output_tokens: int
    floor: TokenFloor

    def text(self) -> str:
        seconds = self.output_tokens * self.floor.ms / 1000
        return (
            f"{self.model}: {wording.number(self.stated_ms)} ms cannot be end to end: "
            f"{_reading(self.floor)}, once for each of {self.output_tokens} tokens, takes "
            f"{seconds:.2f} s."
        )


class LittlesLaw(NamedTuple):
    """The time for a request that follows from a step's clients and throughput."""

    load: str
    throughput_rps: float
    implied_s: float


def _implies(law: LittlesLaw) -> str:
    return (
        f"{law.load} at {wording.number(law.throughput_rps)} req/s imply "
        f"{wording.number(law.implied_s, 2)} s a request (Little's law)"
    )


class BreaksLittlesLaw(Note, frozen=True):
    code, severity = "breaks_littles_law", Severity.HIGH
    model: str
    law: LittlesLaw
    stated_s: float

    def text(self) -> str:
        stated = wording.number(self.stated_s, 2)
        return f"{self.model}: {_implies(self.law)}, but the source says {stated} s."


class LatencyNotEndToEnd(Note, frozen=True):
    code, severity = "latency_not_end_to_end", Severity.LOW
    model: str
    law: LittlesLaw

    def text(self) -> str:
        return f"{self.model}: {_implies(self.law)}, so a shorter latency is not end to end."


class ContextOverstated(Note, frozen=True):
    code, severity = "context_overstated", Severity.LOW
    model: str
    claimed_tokens: int
    real_tokens: int

    def text(self) -> str:
        return (
            f"{self.model}: the source claims a context of {self.claimed_tokens:,} tokens; it is "
            f"{self.real_tokens:,}."
        )


class PackingOverstated(Note, frozen=True):
    code, severity = "packing_overstated", Severity.LOW
    model: str
    kv_bytes_per_token: int
    rival: str
    rival_kv_bytes_per_token: int

    def text(self) -> str:
        return (
            f"{self.model}: it is said to pack more sequences, but its KV cache takes "
            f"{self.kv_bytes_per_token // 1024} KiB a token against "
            f"{self.rival_kv_bytes_per_token // 1024} KiB for {self.rival}."
        )


class Throughput(NamedTuple):
    per_second: float
    of: Literal["requests", "tokens"]


class RunsDisagree(Note, frozen=True):
    code, severity = "runs_disagree", Severity.MEDIUM
    model: str
    peak: Throughput
    other_run: str
    other_peak: Throughput

    def text(self) -> str:
        unit = "req/s" if self.peak.of == "requests" else "tokens/s"
        return (
            f"{self.model}: the same stated set-up gives {wording.number(self.peak.per_second)} "
            f"{unit} here and {wording.number(self.other_peak.per_second)} in run {self.other_run}."
        )


class LatencyUndefined(Note, frozen=True):
    code, severity = "latency_undefined", Severity.HIGH

    def text(self) -> str:
        return (
            "The source never says what its “latency” measures. Sizeup takes it to be the wait "
            "for an answer to start (TTFT)."
        )


class ImpliedPrice(NamedTuple):
    """A stated cost per million tokens, and the server's monthly price that follows from it."""

    per_million_tokens: Money
    monthly: Money


class ImpliedPricesDiffer(Note, frozen=True):
    code, severity = "implied_prices_differ", Severity.MEDIUM
    first: ImpliedPrice
    second: ImpliedPrice

    def text(self) -> str:
        return (
            f"{self.first.per_million_tokens} and {self.second.per_million_tokens} per million "
            f"tokens imply about {self.first.monthly} and {self.second.monthly} a month for the "
            "same card."
        )


class StatedPriceDisagrees(Note, frozen=True):
    code, severity = "stated_price_disagrees", Severity.MEDIUM
    model: str
    implied: Money
    stated: Money

    def text(self) -> str:
        return (
            f"{self.model}: its cost per token implies {self.implied} a month, not {self.stated}."
        )
