"""Measures a running server: warms it up, then turns step plans into steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from threading import Event
from time import monotonic, perf_counter

from msgspec import structs

from bench import wording
from bench.core.arrivals import StepPlan, send_times
from bench.core.errors import CancelledError, EngineError, EngineHungError
from bench.core.run import Answer
from bench.core.sessions import users_of
from bench.core.step import Step
from bench.core.workload import TEMPLATE_TOKENS, Message, Upload, Workload
from bench.measure import prompts, step_checks
from bench.measure.endpoint import negotiate, server_message
from bench.measure.gpu import DetectedCard, read_cards
from bench.measure.load import ListSender, Load, Sender, send_load, send_one
from bench.measure.metrics import EngineReading, read_metrics
from bench.measure.request_format import ModelRequest, RequestFormat
from bench.measure.shared_prompts import SessionPrompts, new_mark
from bench.measure.telemetry import Sampler
from bench.measure.user_load import UserSender
from bench.measure.words import unique_opening
from bench.stats.step_summary import closed_loop_step, open_loop_step, users_step

HEAT_ROUND_S = 10.0
MAX_HEAT_S = 240.0
SETTLED_C = 1.0
"""The card is warm once its last three temperatures are within this many degrees."""
HUNG_AFTER_S = 60.0
WARM_UP_TRIES = 3
SUSPECT_WAIT_MS = 100
AWAY_S = 30.0
"""How long a server may fail every request before the job stops."""
REFUSING_S = 70.0
"""How long a server may answer only 429. It is longer, since most quotas are by the minute."""
ASK_AGAIN_S = 1.0
LONGEST_RETRY_AFTER_S = 600.0
ANSWER_TOKENS = 128
QUESTIONS = (
    "In two sentences, why is the sky blue?",
    "A shop sells pens at 3 for 2 dollars. What do 12 pens cost? Answer briefly.",
    "Write a polite two-line reply to a customer whose parcel is a week late.",
)


class Probe:
    """Sends a workload to one server, and remembers what warm-up learnt about that server."""

    def __init__(
        self,
        request_format: RequestFormat,
        workload: Workload,
        upload: Upload,
        seed: int,
        cards: Sequence[DetectedCard],
        cancel: Event,
        timeout_s: float,
    ) -> None:
        self.request_format = replace(
            request_format,
            ignore_eos=workload.force_length,
            salts=workload.as_written,
            as_written=workload.as_written,
            extra_body=workload.extra_body,
        )
        self.workload, self.upload, self.seed = workload, upload, seed
        self.cards, self.cancel, self.timeout_s = cards, cancel, timeout_s
        self.alone_s = 0.0
        self.max_rate: float | None = None
        """The rate that keeps within the server's rate limit, once one has been found."""
        self._mark = new_mark()
        self.template_tokens = TEMPLATE_TOKENS
        self.thinking_tokens_seen = 0
        """How many tokens of the warm-up's lone answer were thinking."""
        self._heeds_salt = False
        self.has_metrics = self.has_answered = self._asked_for_running_usage = False
        self.retry_at: float | None = None
        """When the last load's Retry-After ends, by `perf_counter`, if it was given one."""
        self.on_wait: Callable[[str], None] = lambda stage: None

    def warm_up(self, own_engine: bool) -> None:
        """Finds the requests that the server accepts, times a lone one, and heats the card."""
        load = self._negotiate()
        if own_engine and "timeout" in load.first_errors:
            self.check_not_hung()
        self.has_metrics = read_metrics(self.request_format.address) != EngineReading()
        if own_engine:  # a new engine's first batches compile kernels
            self.send(StepPlan(concurrency=4, requests=4))
            load = self._negotiate()
        self._ask_for_running_usage(load)
        if not own_engine and self._holds_back(load):
            self.request_format = replace(self.request_format, holds_back=True)
        self.alone_s = float(load.records.succeeded().latency_ms("e2e").sum()) / 1000
        self._measure_template(load)
        self.thinking_tokens_seen = load.thoughts.thinking_tokens
        self._heeds_salt = self.request_format.salts and (own_engine or self.has_metrics)
        self._heat()

    def _negotiate(self) -> Load:
        """Settles the request format, retrying until an answer completes.

        Only a whole answer shows how the server streams, and whether it keeps connections.
        """

        def request() -> ModelRequest:
            if self.workload.as_written:  # the last one, which a short step never repeats
                last = len(self.upload.prompts) - 1
                return next(prompts.requests(self.workload, self.upload, self.seed, last))
            return prompts.typical_request(self.workload, self.seed)

        for _ in range(WARM_UP_TRIES):
            self.heed_retry_after()
            self.request_format, load = negotiate(
                self.request_format, request, self.cancel, self.timeout_s
            )
            self._note(load)
            if load.records.ok.all() or "timeout" in load.first_errors:
                break
        return load

    def _measure_template(self, typical: Load) -> None:
        """Asks what the chat template adds, if a typical prompt came out longer than expected."""
        expected = (self.workload.input_tokens or 0) + self.template_tokens
        if self.workload.upload or not (typical.records["input_tokens"] > expected).any():
            return
        one_word = ModelRequest((Message("user", "Hello"),), 1)
        load = send_one(self.request_format, one_word, self.cancel, self.timeout_s, keep_text=True)
        (reply,) = load.readers
        self.template_tokens = max(self.template_tokens, reply.prompt_tokens or 0)

    def _ask_for_running_usage(self, load: Load) -> None:
        """Starts asking for usage in every chunk, once chunks are seen to hold several tokens.

        It is not the default, since it adds to the server's work.
        """
        if load.untimed["bundled"] and not self._asked_for_running_usage:
            self._asked_for_running_usage = True
            self.request_format = replace(self.request_format, running_usage=True)
            self._negotiate()

    def _holds_back(self, load: Load) -> bool:
        """Returns whether the server makes the whole answer before it streams any.

        Only then does the wait for a first token grow with the length of the answer.
        """
        good = load.records.succeeded()
        if not len(good) or load.untimed.keys() - {"buffered"}:
            return False
        if load.thoughts.thinking_tokens and not math.isnan(good["timed_tokens"][0]):
            return False  # thinking that is not streamed also delays the first token
        wait_ms, whole_ms = (float(good.latency_ms(metric)[0]) for metric in ("ttft", "e2e"))
        if wait_ms < max(SUSPECT_WAIT_MS, whole_ms / 2) or good["output_tokens"][0] < 4:
            return False
        usual = self.workload.output_tokens or int(good["output_tokens"][0])
        # Tokens that arrive together at the start delay the first one, but only by their own pace.
        paced_ms = float(good.latency_ms("tpot")[0] * good["output_tokens"][0])
        decoding_ms = whole_ms - wait_ms if math.isnan(paced_ms) else paced_ms
        brief, full = [], []
        for _ in range(WARM_UP_TRIES):  # the quickest of each, since a network's delay varies
            brief.append(self._first_token_ms(1))
            full.append(self._first_token_ms(usual))
            margin_ms = max(SUSPECT_WAIT_MS / 2, decoding_ms, min(brief) / 3)
            if not min(full) - min(brief) > margin_ms:  # NaN if both kinds failed
                return False
        return min(full) < math.inf

    def _first_token_ms(self, output_tokens: int) -> float:
        """Returns the TTFT of one request, which is infinite if it fails."""
        request = prompts.typical_request(self.workload, self.seed)
        request = request._replace(output_tokens=output_tokens)
        load = send_one(self.request_format, request, self.cancel, self.timeout_s)
        return float(load.records.latency_ms("ttft")[0])

    def _note(self, load: Load) -> Load:
        """Remembers the load's Retry-After and whether anything was answered, and returns it."""
        self.retry_at = load.retry_at
        self.has_answered |= bool(load.records.ok.any())
        return load

    def heed_retry_after(self) -> None:
        """Waits as long as the server last asked, or raises EngineError if that is too long."""
        wait_s = 0.0 if self.retry_at is None else self.retry_at - perf_counter()
        if wait_s > LONGEST_RETRY_AFTER_S:
            raise EngineError(
                f"{self.request_format.address.url} is rate-limited, and asks for a wait of "
                f"{wording.duration(wait_s)}. Steps that had finished are kept: resume after that."
            )
        if wait_s > 0:
            self._wait(wait_s, f"Waiting {wording.duration(wait_s)}, as the server asks")

    def _wait(self, seconds: float, stage: str) -> None:
        self.on_wait(stage)
        if self.cancel.wait(seconds):
            raise CancelledError("Cancelled.")

    def wait_until_served(self) -> float:
        """Sends lone requests until one is answered.

        Returns when that one was sent, by `perf_counter`. Raises EngineError if the server stays
        away.
        """
        self.heed_retry_after()
        since = perf_counter()
        while not (load := self.send(StepPlan(concurrency=1, requests=1))).records.ok.all():
            ((cause, detail),) = load.first_errors.items()
            away_s = perf_counter() - since
            if away_s > (REFUSING_S if cause == "http 429" else AWAY_S):
                message = "" if self.workload.is_private else f": {server_message(detail)}"
                raise EngineError(
                    f"{self.request_format.address.url} has failed every request for "
                    f"{wording.duration(away_s)} ({cause}{message}). Steps that had finished are "
                    "kept: resume once it is back."
                )
            self._wait(ASK_AGAIN_S, "Waiting for the server to answer again")
        return load.started_at

    def check_not_hung(self) -> None:
        """Raises EngineHungError if a lone request gets no token.

        Time-outs under load may only be overload.
        """
        wait_s = min(self.timeout_s, HUNG_AFTER_S + self.alone_s)
        greeting = ModelRequest((Message("user", unique_opening()),), 1)
        load = send_one(self.request_format, greeting, self.cancel, wait_s)
        if "timeout" in load.first_errors:
            raise EngineHungError(
                f"vLLM hung: requests timed out, then a lone one got no token in {wait_s:.0f} s. "
                "The end of the engine log may show why. Steps that had finished are kept."
            )

    def _heat(self) -> None:
        """Loads the card until its temperature settles, or for at most `MAX_HEAT_S`.

        Otherwise the first model would run on a cold card and the second on a hot one.
        """
        temperatures: list[float] = []
        deadline = monotonic() + MAX_HEAT_S
        while (temperature := read_cards(self.cards).temperature_c) is not None:
            temperatures.append(temperature)
            latest = temperatures[-3:]
            if len(temperatures) > 3 and max(latest) - min(latest) <= SETTLED_C:
                break
            if monotonic() > deadline:
                break
            self.send(StepPlan(concurrency=16, duration_s=HEAT_ROUND_S))

    def send(self, plan: StepPlan, request_format: RequestFormat | None = None) -> Load:
        """Sends a load that is not recorded as a step. An open loop is sent at even intervals."""
        self.heed_retry_after()
        load = send_load(
            request_format or self.request_format,
            plan,
            prompts.requests(self.workload, self.upload, self.seed),
            [number / plan.rate for number in range(plan.requests or 0)] if plan.rate else (),
            cancel=self.cancel,
            timeout_s=self.timeout_s,
        )
        return load if request_format else self._note(load)

    def sample_answers(self) -> tuple[Answer, ...]:
        """Returns naturally ended answers to fixed questions, for reading side by side."""
        load = send_load(
            replace(self.request_format, ignore_eos=False),
            StepPlan(concurrency=len(QUESTIONS), requests=len(QUESTIONS)),
            (ModelRequest((Message("user", question),), ANSWER_TOKENS) for question in QUESTIONS),
            cancel=self.cancel,
            timeout_s=self.timeout_s,
            keep_text=True,
        )
        redact = self.request_format.address.redact
        return tuple(
            Answer(question, redact("".join(reader.text or ())), reader.finish_reason == "stop")
            for question, reader in zip(QUESTIONS, load.readers, strict=True)
            if not reader.error
        )

    def step(
        self, plan: StepPlan, start: int = 0, on_progress: Callable[[int], None] = lambda _: None
    ) -> Step:
        """Measures one step. `start` is how many requests the run has sent already."""
        sampler = Sampler(self.cards, self.request_format.address if self.has_metrics else None)
        sender = self._sender(plan, start, sampler)
        self.heed_retry_after()
        with sampler:
            load = sender.run(self.cancel, self.timeout_s, on_progress)
        if plan.users:
            start_s, end_s = plan.window(load.sending_s - load.primed_s)
            window_s = load.primed_s + start_s, load.primed_s + end_s
            step = users_step(load.records, plan.users, window_s)
        elif plan.rate:
            window_s = plan.window(load.sending_s)
            step = open_loop_step(
                load.records, plan.rate, load.sending_s, window_s, self.alone_s, load.cut_off
            )
        else:
            clients = min(plan.concurrency or 1, len(load.records))
            step = closed_loop_step(load.records, clients, plan.ramp_s, load.sending_s)
        self._ask_for_running_usage(load)
        self._note(load)
        telemetry = sampler.telemetry(step.window_s or (0, 0), was_primed=bool(plan.users))
        step = structs.replace(step, telemetry=telemetry)
        if telemetry.prefix_cache_hit_rate is None:
            telemetry = structs.replace(telemetry, prefix_cache_hit_rate=load.cached_share)
        warnings = step_checks.warnings(load, step, self.workload, self.template_tokens)
        if self.workload.as_written and not self._heeds_salt:
            repeats = start + len(load.records) > len(self.upload.prompts)
            warnings += step_checks.unsalted_warnings(load, repeats)
        return structs.replace(
            step,
            telemetry=telemetry,
            # A forced length stops a thought, or runs on past the answer, so it shows nothing.
            thinking=None if self.request_format.ignore_eos else load.thoughts.summary(),
            invalid_reason=step.invalid_reason or step_checks.invalid_reason(load, step),
            warnings=warnings,
        )

    def _sender(self, plan: StepPlan, start: int, sampler: Sampler) -> Sender:
        trace = self.upload.trace
        if plan.users:
            turns = SessionPrompts(self.workload, trace, self.seed)
            users = users_of(turns.sessions, plan.users, self.seed + start)
            return UserSender(
                self.request_format, plan, turns, users, self.max_rate, sampler.read_soon
            )
        if not start:  # a step that is sent again must not find its own prompts in the cache
            self._mark = new_mark()
        schedule: list[float] = []
        if plan.rate and plan.requests:
            times = send_times(self.workload, trace, plan.rate, plan.requests, self.seed, start)
            schedule = times.tolist()
        requests = prompts.requests(self.workload, self.upload, self.seed, start, self._mark)
        return ListSender(self.request_format, plan, requests, schedule)
