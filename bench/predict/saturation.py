"""Finds a simulated server's saturation rate: the most requests a second that it can complete."""

import math

import numpy as np

from bench.predict.simulator import Requests, SimulatedServer, simulate

BACKLOG = 6000


def saturation(server: SimulatedServer, requests: Requests) -> tuple[float, int]:
    """Returns the req/s completed under an endless backlog, and how many then run at once."""
    mean_tokens = float((requests.prompts - requests.shared + requests.answers / 2).mean())
    at_once = (server.kv_tokens or math.inf) / server.layout.held(max(1.0, mean_tokens))
    batch = math.ceil(min(server.batching.sequences, at_once))
    # Two backlogs fill and drain alike, so their difference is the steady part.
    short = min(3 * batch + 100, BACKLOG // 2)
    extra = max(1, (BACKLOG - short) // batch) * batch
    # Shuffled, because a trace's first rows need not be like the rest.
    order = np.resize(np.random.default_rng(0).permutation(len(requests.prompts)), short + extra)
    finish_times_s = []
    for chosen in (order[extra:], order):
        # Equal requests that start together end together, which random arrivals never do, and such
        # waves are cheaper. So the first batch is spread evenly through its answers.
        answers = requests.answers[chosen]
        first = min(batch, len(chosen))
        answers[:first] = np.ceil(answers[:first] * np.linspace(1 / first, 1, first))
        backlog = Requests(requests.prompts[chosen], answers, requests.shared)
        finish_times_s.append(
            float(simulate(server, backlog, np.zeros(len(chosen))).last_token_s.max())
        )
    sizes = requests.prompts + requests.answers
    return float(
        extra / (finish_times_s[1] - finish_times_s[0]) * sizes[order[:extra]].mean() / sizes.mean()
    ), batch
