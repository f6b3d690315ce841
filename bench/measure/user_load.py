"""Sends the load of a fixed number of users, each of whom pauses between the turns of a session."""

import asyncio
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from bench.core.arrivals import MAX_REQUESTS, StepPlan
from bench.core.sessions import User
from bench.measure.load import PAUSE_AFTER_FAILURE_S, TIMER_S, Prepared, Sender
from bench.measure.request_format import ModelRequest, RequestFormat
from bench.measure.shared_prompts import SessionPrompts

PRIMED_AT_ONCE = 4
BUILT_AHEAD_S = 0.02
"""A prompt is built this long before it is due: outside its latency, but not held for a pause."""


class UserSender(Sender):
    """Primes the server's cache with each user's history, and then sends the users' turns.

    The plan's duration, or its number of requests, begins once the priming is over. `max_rate`
    keeps the priming within a rate limit, and `on_counting` is called as turns start to count.
    """

    def __init__(
        self,
        request_format: RequestFormat,
        plan: StepPlan,
        prompts: SessionPrompts,
        users: Sequence[User],
        max_rate: float | None,
        on_counting: Callable[[], None],
    ) -> None:
        super().__init__(request_format, plan, keep_text=False)
        self.turns, self.max_rate, self.on_counting = prompts, max_rate, on_counting
        self.users = [(user, next(user.sessions)) for user in users]
        """Each user, with the place of their first session. Its number is their own, from 1."""
        self.later_numbers = itertools.count(len(users) + 1)
        self.turns_left = plan.requests or MAX_REQUESTS
        self.totals_from_s = math.inf
        self.waiting: set[asyncio.Task[None]] = set()
        """The tasks of the users who are in a pause."""
        prompts.request(0, 0, 0)  # makes the corpus now, and not while the load is being timed

    async def pace(self) -> None:
        priming = self._priming()
        await asyncio.gather(*(self._prime(priming) for _ in range(PRIMED_AT_ONCE)))
        self.primed_s = self.elapsed_s()
        duration_s = self.plan.duration_s or math.inf
        lead_in_s = self.plan.window(duration_s)[0]
        self.totals_from_s = self.primed_s + lead_in_s
        asyncio.get_running_loop().call_later(lead_in_s, self.on_counting)
        async with asyncio.TaskGroup() as group:
            for number, (user, place) in enumerate(self.users, 1):
                group.create_task(self._act_as(user, place, number, self.primed_s + duration_s))
        if self.stopped_s is None:
            self.stopped_s = self.primed_s + duration_s
            await self._sleep_until(self.stopped_s)

    def _priming(self) -> Iterator[ModelRequest]:
        """Yields the prompts that the users sent last, oldest first, as a cache would hold them."""

        def paused_s(number: int) -> float:
            user, place = self.users[number - 1]
            return (self.turns.sessions[place][user.first_turn].pause_s or 0) - user.start_s

        for number in sorted(range(1, len(self.users) + 1), key=paused_s, reverse=True):
            user, place = self.users[number - 1]
            rows_back = self.turns.sessions[place][user.first_turn].rows_back
            for back in sorted({max(1, rows_back), 1}, reverse=True):
                if back <= user.first_turn:
                    yield self.turns.priming(place, user.first_turn - back, number)

    async def _prime(self, requests: Iterator[ModelRequest]) -> None:
        for request in requests:
            prepared, sent_s = self.prepare(request), self.elapsed_s()
            if await self._reply_to(prepared, sent_s):
                await asyncio.sleep(PAUSE_AFTER_FAILURE_S)
            if self.max_rate:
                await self._sleep_until(sent_s + PRIMED_AT_ONCE / self.max_rate)

    async def _act_as(self, user: User, place: int, number: int, until_s: float) -> None:
        """Sends one user's turns, until the next would be due after the load's end."""
        task, turn, due_s = asyncio.current_task(), user.first_turn, self.primed_s + user.start_s
        assert task is not None
        while due_s < until_s and self.turns_left:
            self.waiting.add(task)
            await self._sleep_until(due_s - BUILT_AHEAD_S)
            prepared = self.prepare(self.turns.request(place, turn, number))
            await self._sleep_until(due_s)
            self.waiting.discard(task)
            self._count_turn(due_s)
            failed = await self._reply_to(prepared, due_s)
            turn += 1
            if turn == len(self.turns.sessions[place]):
                place, turn, number = next(user.sessions), 0, next(self.later_numbers)
            pause_s = self.turns.sessions[place][turn].pause_s or 0
            due_s = self.elapsed_s() + max(pause_s, PAUSE_AFTER_FAILURE_S if failed else 0)

    def _count_turn(self, due_s: float) -> None:
        """Counts a turn, and ends every pause if it is the last that the plan allows."""
        self.turns_left -= 1
        if not self.turns_left:
            self.stopped_s = max(due_s, self.elapsed_s()) + TIMER_S
            for task in self.waiting:
                task.cancel()

    async def _sleep_until(self, due_s: float) -> None:
        while (wait_s := due_s - self.elapsed_s()) > TIMER_S:
            await asyncio.sleep(wait_s - TIMER_S / 2)

    def _reply_to(self, request: Prepared, due_s: float) -> asyncio.Future[bool]:
        """Sends a request. The result says whether it failed."""
        ended: asyncio.Future[bool] = asyncio.get_running_loop().create_future()

        def then(failed: bool) -> None:
            if not ended.cancelled():
                ended.set_result(failed)

        self.send(request, due_s, then)
        return ended
