"""Defines a workload: the prompts or token lengths that a benchmark sends, and how they arrive."""

import hashlib
import json
import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import astuple, replace

from bench.core import request_body
from bench.core.errors import InputError, check_range

Arrival = Literal["poisson", "constant", "bursty", "trace", "closed"]
MIN_INPUT_TOKENS = 8  # room for the random words that make each prompt unique
MAX_TOKENS = 1_000_000
MAX_SPREAD = 0.9
MAX_CLIENTS = 10_000
MAX_THINK_TIME_S = 3600
TEMPLATE_TOKENS = 64  # the least room that is left for a chat template
TURN_TEMPLATE_TOKENS = 16
CONTEXT_MARGIN = 1.05  # for differences between tokenisers
CONTEXT_STEP = 256
LEAST_CONTEXT = 512
USUAL_ANSWER_TOKENS = 128
OPEN_ANSWER_TOKENS = 2048  # room in the context for an answer that has no limit


class Message(Struct, frozen=True):
    role: Literal["system", "user", "assistant"]
    content: str


class Prompt(Struct, frozen=True):
    """One of the user's own prompts, with the length of its answer if the file gives one."""

    messages: tuple[Message, ...]
    output_tokens: int | None = None

    @property
    def bytes(self) -> int:
        return sum(len(message.content.encode()) for message in self.messages)

    @property
    def rough_tokens(self) -> int:
        """Its length estimated without a tokeniser, at the 4 bytes a token of English.

        Code and Chinese run to about 3 bytes a token, so this is low for them.
        """
        return self.bytes // 4 + MIN_INPUT_TOKENS


class TraceRow(Struct, frozen=True, array_like=True):
    """One request of recorded traffic: when it arrived, its lengths, and what it repeats."""

    at_s: float
    input_tokens: int
    output_tokens: int
    session: int = 0
    """The number of its session, counted from 1. Zero means that it belongs to none."""
    rows_back: int = 0
    """How many rows earlier the prompt is that this one starts like. Zero means that none is."""
    repeated_tokens: int = 0
    """The length of the start that the two prompts have in common."""
    pause_s: float | None = None
    """The think time before it, in a file whose rows are whole sessions, one after another."""

    @property
    def has_history(self) -> bool:
        return bool(self.session or self.rows_back)


class OriginalRequests(Struct, frozen=True, omit_defaults=True):
    """What an uploaded file holds besides its plain prompts or trace."""

    requests: tuple[str, ...] = ()
    """Each prompt's body as written, in JSON, without the model's name and streaming."""
    unsent: tuple[str, ...] = ()
    """The fields of those requests that the plain prompts leave out."""
    notes: tuple[str, ...] = ()
    obstacle: str = ""
    """Why the requests cannot be sent as written."""
    states_lengths: bool = False
    """Whether the file says how long answers are, in a field that is no part of a request."""
    logged: "Upload | None" = None
    """The sessions or the trace of a log that has its requests' text as well."""


class Upload(Struct, frozen=True):
    """A user's own prompts, trace, or both, row for row.

    It is stored apart from runs, so that sharing a run does not share the user's data.
    """

    prompts: tuple[Prompt, ...] = ()
    trace: tuple[TraceRow, ...] = ()
    original: OriginalRequests | UnsetType = UNSET
    """It is left out of the encoding while unset. Any new field must be too, or stored digests
    change.
    """
    shared_prefix_tokens: int | UnsetType = UNSET
    """In a file of sessions, the length of the start that all its prompts have in common."""

    @property
    def has_sessions(self) -> bool:
        """Whether its rows are whole sessions, one after another, and not in order of time."""
        return bool(self.trace) and self.trace[0].pause_s is not None

    def digest(self) -> str:
        """Returns its key in a store. A row that has only a time and lengths counts as those."""
        rows: Any = [row if row.has_history else astuple(row)[:3] for row in self.trace]
        return hashlib.sha256(msgspec.json.encode(replace(self, trace=rows))).hexdigest()[:16]


class Workload(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The requests of a benchmark: generated from lengths, or taken from an `Upload`."""

    name: str
    title: str = ""
    about: str = ""
    sla: str = ""
    """The SLA that suits this workload; a default only."""
    input_tokens: int | None = None
    """Mean prompt length, shared prefix included. None where a source does not say."""
    output_tokens: int | None = None
    thinking_tokens: int = 0
    """The part of `output_tokens` that one candidate's thinking adds. Matching ignores it."""
    length_spread: float = 0.0
    """Lengths are uniform within this fraction of their mean."""
    prompt_sizes: tuple[float, ...] = ()
    """For observed traffic, equally likely lengths of a prompt after the shared prefix, as
    multiples of their mean. They take the place of `length_spread`."""
    answer_sizes: tuple[float, ...] = ()
    cached_history_share: float = 0.0
    """For observed traffic, the share of a prompt after the shared prefix that was found cached."""
    shared_prefix_tokens: int = 0
    turns: int = 1
    keeps_history: bool = False
    """Whether conversations are sent turn by turn, each prompt starting with the one before."""
    think_time_s: float | None = None
    """The mean pause between the end of an answer and the user's next turn.

    A workload that has one is a workload of sessions, and its load is a number of users.
    """
    think_time_spread: float = 0.0
    """Pauses are log-normal, and this is the standard deviation of their logarithm."""
    repeated_share: float | None = None
    """For a file, the share of its prompt tokens that an earlier request has already sent."""
    task: str = ""
    """The instruction that ends each generated prompt."""
    force_length: bool = True
    """Whether each answer is made to run to its full length."""
    arrival: Arrival = "poisson"
    burstiness: float = 2.0
    """For bursty arrivals, the gaps' standard deviation ÷ their mean. Poisson would be 1."""
    clients: int | None = None
    """The clients of a closed loop. None means as many as it takes to saturate the engine."""
    ramp_s: float = 0.0
    upload: str | None = None
    """The digest of the user's prompts or trace."""
    given_input_tokens: int | None = None
    """The lengths that `with_upload` applied to the user's file."""
    given_output_tokens: int | None = None
    given_context_tokens: int | None = None
    """The context that a trace was scaled to."""
    length_scale: float = 1.0
    """The factor by which that shrank all of the trace's lengths."""
    longest_request_tokens: int | None = None
    timed_prompts: bool = False
    """Whether the file holds both prompts and their times."""
    as_written: bool = False
    """Whether the file's requests are sent exactly as they are, with their tools and sampling."""
    likely_output_tokens: int | None = None
    """For requests as written, the mean answer that estimates use until one has been measured."""
    asks_for_thinking: bool = False
    """Whether any request that is sent as written turns the model's thinking on."""
    unsent: tuple[str, ...] = ()
    """What the file's requests lose when they are rewritten."""
    file_notes: tuple[str, ...] = ()
    """Sentences on how the file was read."""
    extra_body: str = ""
    """Fields that are added to every request, as `request_body.checked_extra` returns them."""
    second_hand: bool = False
    """Whether it is another tool's or author's. If so, only its approximate lengths are known."""

    def __post_init__(self) -> None:
        least = 1 if self.second_hand else MIN_INPUT_TOKENS
        check_range("Input tokens", self.input_tokens, least, MAX_TOKENS)
        check_range("Output tokens", self.output_tokens, 1, MAX_TOKENS)
        check_range("Thinking tokens", self.thinking_tokens, 0, (self.output_tokens or 1) - 1)
        check_range("Length spread", self.length_spread, 0, MAX_SPREAD)
        check_range("Shared prefix tokens", self.shared_prefix_tokens, 0, MAX_TOKENS)
        check_range("The cached share of a prompt", self.cached_history_share, 0, 1)
        for size in (*self.prompt_sizes, *self.answer_sizes):
            check_range("A length ÷ the mean length", size, 0, MAX_TOKENS)
        check_range("Turns", self.turns, 1, 50)
        check_range("The think time in seconds", self.think_time_s, 0, MAX_THINK_TIME_S)
        check_range("The spread of think times", self.think_time_spread, 0, 3)
        check_range("The repeated share of the prompts", self.repeated_share, 0, 1)
        check_range("The scale of the lengths", self.length_scale, 0, 1)
        check_range("Burstiness", self.burstiness, 1, 10)
        check_range("Clients", self.clients, 1, MAX_CLIENTS)
        check_range("The ramp in seconds", self.ramp_s, 0, 86_400)
        if self.input_tokens and self.input_tokens - self.shared_prefix_tokens < least:
            raise InputError(
                f"A shared prefix of {self.shared_prefix_tokens} tokens leaves no room in a prompt "
                f"of {self.input_tokens}. Shorten the prefix or lengthen the prompt."
            )

    @property
    def label(self) -> str:
        return self.title or self.name

    @property
    def has_sessions(self) -> bool:
        """Whether users send it turn by turn, each waiting for an answer and then pausing."""
        return self.think_time_s is not None

    @property
    def is_replayed(self) -> bool:
        """Whether it is sent in sessions or at recorded times, and not at a chosen rate."""
        return self.has_sessions or self.arrival == "trace"

    @property
    def is_observed(self) -> bool:
        """Whether it describes the traffic of an observed run, whose id is then its name."""
        return bool(self.prompt_sizes)

    @property
    def has_own_prompts(self) -> bool:
        if self.repeated_share is not None or self.given_context_tokens:  # only a trace has these
            return False
        return bool(self.upload) and (self.timed_prompts or self.arrival != "trace")

    @property
    def has_generated_words(self) -> bool:
        """Whether its prompts are random words, and not real text."""
        return (
            self.name in ("random", "synthetic") if self.second_hand else not self.has_own_prompts
        )

    @property
    def is_private(self) -> bool:
        """Whether its requests may hold the user's own text.

        This matters because a server's error can quote a request, and links carry a run's warnings.
        """
        return bool(self.upload) or request_body.may_hold_secrets(self.extra_body)

    @property
    def history_share(self) -> float:
        """The share of a prompt, after the shared prefix, that an earlier turn has already sent."""
        # Turn k has 2k - 1 equal messages, of which the turn before sent 2k - 3.
        of_turns = ((self.turns - 1) / self.turns) ** 2
        return of_turns if self.keeps_history else self.cached_history_share

    def cached_tokens(self) -> float:
        """Returns how many tokens of a mean prompt a large enough prefix cache already holds."""
        if self.repeated_share is not None:
            return self.repeated_share * (self.input_tokens or 0)
        unshared_tokens = (self.input_tokens or 0) - self.shared_prefix_tokens
        return self.shared_prefix_tokens + unshared_tokens * self.history_share

    @property
    def mean_lengths(self) -> tuple[int | None, int | None]:
        """The mean tokens of a prompt and of an answer, leaving any thinking aside."""
        return self.input_tokens, self.with_thinking(0).output_tokens

    def lengths(self) -> str:
        """Words its lengths, as in "512 in, 128 out"."""
        known = [
            (self.input_tokens, "in" if self.output_tokens else "tokens in"),
            (self.output_tokens, "out"),
        ]
        text = ", ".join(f"{count:,} {side}" for count, side in known if count)
        if self.thinking_tokens:
            text += f", of which {self.thinking_tokens:,} are thinking"
        return text + self.scaling_clause() if text else "lengths not stated"

    def scaling_clause(self) -> str:
        """Returns the words to put after its lengths if a file's were scaled, or else nothing."""
        if self.length_scale == 1:
            return ""
        return f", scaled to {100 * self.length_scale:.3g}% of the file's lengths"

    def with_lengths(self, input_tokens: int | None, output_tokens: int | None) -> "Workload":
        """Returns the workload with other mean lengths. None keeps a length as it is.

        A shorter prompt gets a shorter shared prefix. Thinking tokens are added to `output_tokens`.
        """
        if output_tokens:
            output_tokens += self.thinking_tokens
        shrink = min(1, input_tokens / (self.input_tokens or 1)) if input_tokens else 1
        return replace(
            self,
            input_tokens=self.input_tokens if input_tokens is None else input_tokens,
            output_tokens=self.output_tokens if output_tokens is None else output_tokens,
            shared_prefix_tokens=max(0, int(self.shared_prefix_tokens * shrink)),
        )

    def with_thinking(self, tokens: int) -> "Workload":
        """Returns the workload with so many thinking tokens per answer, replacing any it has."""
        added = tokens - self.thinking_tokens
        if not (added and self.output_tokens):
            return self
        longest = self.longest_request_tokens
        return replace(
            self,
            output_tokens=self.output_tokens + added,
            thinking_tokens=tokens,
            longest_request_tokens=longest and longest + added,
        )

    def changed(self, **fields: Any) -> "Workload":
        """Returns a copy with these fields changed.

        Clients and ramp are kept only in a closed loop, and a spread replaces observed lengths.
        """
        new = replace(self, **fields)
        if "length_spread" in fields:
            new = replace(new, prompt_sizes=(), answer_sizes=())
        return new if new.arrival == "closed" else replace(new, clients=None, ramp_s=0.0)

    def longest_request(self) -> int:
        """Returns the longest request's prompt and answer tokens, before the chat template."""
        typical: float = (self.input_tokens or 0) + (self.output_tokens or 0)
        if self.keeps_history:  # a last turn is longer than the mean
            typical += ((self.input_tokens or 0) - self.shared_prefix_tokens) * (1 - 1 / self.turns)
        if self.is_observed:  # the longest prompt rarely meets the longest answer
            prompt = (self.input_tokens or 0) - self.shared_prefix_tokens
            typical += max(
                prompt * (max(self.prompt_sizes) - 1),
                (self.output_tokens or 0) * (max(self.answer_sizes, default=1) - 1),
            )
        return self.longest_request_tokens or math.ceil(typical * (1 + self.length_spread))

    def context_needed(self, template_tokens: int = TEMPLATE_TOKENS) -> int:
        """Returns the context length that the longest request needs, as a multiple of 256.

        It leaves room for the chat template and for differences between tokenisers.
        """
        template_tokens += TURN_TEMPLATE_TOKENS * (self.turns - 1)
        tokens = self.longest_request() * CONTEXT_MARGIN + template_tokens
        return max(LEAST_CONTEXT, math.ceil(tokens / CONTEXT_STEP) * CONTEXT_STEP)


def trace_upload(rows: Sequence[TraceRow], shared_prefix_tokens: int = 0) -> Upload:
    """Returns rows as an upload in which no prompt shares more than it has.

    A row names an earlier one only if it repeats more of it than the prefix that all share.
    """
    shortest = min((row.input_tokens for row in rows), default=0)
    shared = max(0, min(shared_prefix_tokens, shortest - MIN_INPUT_TOKENS))

    def checked(index: int, row: TraceRow) -> TraceRow:
        earlier = rows[index - row.rows_back].input_tokens if row.rows_back else 0
        repeated = min(row.repeated_tokens, row.input_tokens, earlier)
        if repeated > shared:
            return replace(row, repeated_tokens=repeated)
        return replace(row, rows_back=0, repeated_tokens=0)

    trace = tuple(checked(index, row) for index, row in enumerate(rows))
    return Upload(trace=trace, shared_prefix_tokens=shared or UNSET)


def from_upload(name: str, upload: Upload, base: Workload) -> Workload:
    """Returns the workload that sends `upload`. `base` gives whatever the file does not."""
    if not upload.prompts:
        inputs = tuple(row.input_tokens for row in upload.trace)
        outputs = tuple(row.output_tokens for row in upload.trace)
        longest = max(map(sum, zip(inputs, outputs, strict=True)))
    else:
        inputs, outputs = zip(*prompt_lengths(upload, base), strict=True)
        longest = max(
            tokens_in * 4 // 3 + tokens_out
            for tokens_in, tokens_out in zip(inputs, outputs, strict=True)
        )
    rows, shared = upload.trace, upload.shared_prefix_tokens or 0
    repeated_share = think_time_s = None
    if any(row.has_history for row in rows):
        repeated_share = round(
            sum(max(shared, row.repeated_tokens) for row in rows) / sum(inputs), 4
        )
    arrival = "trace" if rows else base.arrival
    if upload.has_sessions:
        arrival, think_time_s = "poisson", round(fmean(row.pause_s or 0 for row in rows), 2)
    return replace(
        base,
        name=name,
        title=name,
        about="",
        input_tokens=max(MIN_INPUT_TOKENS, round(fmean(inputs))),
        output_tokens=None if base.as_written else round(fmean(outputs)),
        length_spread=0.0,
        shared_prefix_tokens=shared,
        turns=1,
        keeps_history=any(row.session for row in rows),
        think_time_s=think_time_s,
        think_time_spread=0.0,
        repeated_share=repeated_share,
        arrival=arrival,
        upload=upload.digest(),
        longest_request_tokens=longest,
        timed_prompts=bool(upload.prompts and upload.trace),
    )


def prompt_lengths(upload: Upload, base: Workload) -> list[tuple[int, int]]:
    """Returns each prompt's rough input tokens and its output tokens.

    For a request that is sent as written, the output is the most that it allows.
    """
    if not (base.as_written and upload.original):
        usual = base.output_tokens or USUAL_ANSWER_TOKENS
        return [(prompt.rough_tokens, prompt.output_tokens or usual) for prompt in upload.prompts]
    lengths = []
    for prompt, text in zip(upload.prompts, upload.original.requests, strict=True):
        request = json.loads(text)
        calls = [turn.get("tool_calls") for turn in request.get("messages", ())]
        tools = filter(None, (request.get("tools"), request.get("functions"), *calls))
        tokens = prompt.rough_tokens + sum(len(json.dumps(part)) for part in tools) // 3
        lengths.append((tokens, request_body.limit_of(request) or OPEN_ANSWER_TOKENS))
    return lengths


def is_sent_as_written_by_default(upload: Upload, output_tokens: int | None) -> bool:
    """Tells whether a file's requests go as written when the user does not say.

    They do, with two exceptions. A trace has no requests. And plain prompts whose answers' length
    is stated, by the file or by `output_tokens`, lose nothing by being run to that length.
    """
    original = upload.original
    if not (original and original.requests):
        return False
    return bool(original.unsent) or not (output_tokens or original.states_lengths)


def with_upload(
    name: str, upload: Upload, base: Workload, input_tokens: int | None, output_tokens: int | None
) -> tuple[Workload, Upload]:
    """Returns the workload for a user's file, and the upload as it will be sent.

    The two lengths cap a trace's requests. For prompts, `output_tokens` replaces the file's own.
    The returned upload holds only what is sent, so that its digest depends on nothing else.
    """
    check_range("Input tokens", input_tokens, 1, MAX_TOKENS)
    check_range("Output tokens", output_tokens, 1, MAX_TOKENS)
    original, upload = upload.original or OriginalRequests(), replace(upload, original=UNSET)
    was_scaled = base.length_scale < 1 and base.upload == upload.digest()
    # If the upload was prepared once before, these are in its workload instead.
    base = replace(
        base, unsent=original.unsent or base.unsent, file_notes=original.notes or base.file_notes
    )
    if base.as_written:
        upload = replace(upload, original=_as_written(name, original, output_tokens))
        base = replace(base, force_length=False)
    elif not upload.prompts:
        upload = cap_lengths(upload, input_tokens, output_tokens)
    elif output_tokens:
        prompts = tuple(replace(prompt, output_tokens=None) for prompt in upload.prompts)
        upload, base = replace(upload, prompts=prompts), replace(base, output_tokens=output_tokens)
    sent = upload.original.requests if upload.original else ()
    base = replace(
        base,
        given_input_tokens=input_tokens,
        given_output_tokens=output_tokens,
        given_context_tokens=None,
        length_scale=base.length_scale if was_scaled else 1.0,
        likely_output_tokens=_likely_output_tokens(upload, base, output_tokens, original),
        asks_for_thinking=any(request_body.thinking_asked(json.loads(text)) for text in sent),
    )
    return from_upload(name, upload, base), upload


def _likely_output_tokens(
    upload: Upload, base: Workload, limit: int | None, original: OriginalRequests
) -> int | None:
    """Returns the mean answer to assume for requests as written, until one has been measured.

    A request's max_tokens is often far above any real answer, so it can only lower the usual one.
    """
    if not (base.as_written and base.output_tokens):
        return None
    usual = base.output_tokens
    longest = math.inf if original.states_lengths else usual
    return limit or round(fmean(min(x.output_tokens or usual, longest) for x in upload.prompts))


def _as_written(
    name: str, original: OriginalRequests, output_tokens: int | None
) -> OriginalRequests:
    if original.obstacle:
        raise InputError(
            f"{original.obstacle}. The file cannot be sent as written, so change that request, or "
            "choose to rewrite the requests."
        )
    if not original.requests:
        raise InputError(
            f"{name} has only times and lengths, so it has no requests to send as written."
        )
    if output_tokens:
        return OriginalRequests(
            tuple(request_body.with_limit(text, output_tokens) for text in original.requests)
        )
    return OriginalRequests(original.requests)


def cap_lengths(upload: Upload, input_tokens: int | None, output_tokens: int | None) -> Upload:
    """Shortens a trace's requests so that they fit a smaller context.

    A prompt loses its repeated part first. Otherwise a long session would send nothing new.
    """
    if not (upload.trace and (input_tokens or output_tokens)):
        return upload
    most_in, most_out = input_tokens or MAX_TOKENS, output_tokens or MAX_TOKENS
    rows = [
        replace(
            row,
            input_tokens=min(row.input_tokens, most_in),
            output_tokens=min(row.output_tokens, most_out),
            repeated_tokens=row.repeated_tokens - max(0, row.input_tokens - most_in),
        )
        for row in upload.trace
    ]
    kept = sum(row.input_tokens for row in rows) / sum(row.input_tokens for row in upload.trace)
    capped = trace_upload(rows, int((upload.shared_prefix_tokens or 0) * kept))
    return replace(upload, trace=capped.trace, shared_prefix_tokens=capped.shared_prefix_tokens)
