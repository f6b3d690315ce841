from itertools import islice

import numpy as np
import pytest
from msgspec.structs import replace

from bench.core import catalogue
from bench.core.arrivals import client_starts, send_times
from bench.core.errors import InputError
from bench.core.sla import parse_sla
from bench.core.workload import Message, Prompt, TraceRow, Upload, Workload
from bench.measure import prompts

WORKLOADS = catalogue.workloads()


def sample(workload, upload=None, count=300):
    return list(islice(prompts.requests(workload, upload or Upload(), seed=3), count))


def words(request):
    return " ".join(message.content for message in request.messages).split()


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=WORKLOADS)
def test_each_workload_has_its_stated_lengths_and_fits_its_context(workload):
    requests = sample(workload)
    assert np.mean([len(words(r)) for r in requests]) == pytest.approx(
        workload.input_tokens, rel=0.05
    )
    assert np.mean([r.output_tokens for r in requests]) == pytest.approx(
        workload.output_tokens, rel=0.05
    )
    assert (
        max(len(words(r)) + r.output_tokens for r in requests) + 64
        <= workload.context_needed()
        <= (16_384 if workload.name == "agent" else 4096)
    )
    if not workload.name.startswith("batch"):
        assert "tpot" in {limit.metric for limit in parse_sla(workload.sla).limits}


def test_chat_turns_alternate_with_no_system_role_and_the_opening_follows_the_prefix():
    requests = sample(WORKLOADS["chatbot"])
    assert {len(r.messages) for r in requests} == {1, 3, 5, 7}
    for request in requests:
        assert [m.role for m in request.messages] == (["user", "assistant"] * 4)[
            : len(request.messages)
        ]
    assert len({tuple(words(r)[:300]) for r in requests}) == 1
    assert len({tuple(words(r)[300:308]) for r in requests}) == len(requests)


def test_an_uploaded_system_prompt_stays_ahead_of_the_opening():
    upload = Upload(prompts=(Prompt((Message("system", "Be brief."), Message("user", "Hello"))),))
    first, second = (r.messages for r in sample(WORKLOADS["api"], upload, 2))
    assert [m.role for m in first] == ["user"]
    assert first[0].content.split("\n\n")[::2] == ["Be brief.", "Hello"]
    assert first != second


@pytest.mark.parametrize(("arrival", "spread"), [("constant", 0), ("poisson", 1), ("bursty", 2)])
def test_arrivals_have_the_rate_and_spread_asked_for(arrival, spread):
    workload = replace(WORKLOADS["api"], arrival=arrival)
    times = send_times(workload, (), 40, 20_000, seed=1, start=0)
    gaps = np.diff(times)
    assert gaps.mean() == pytest.approx(1 / 40, rel=0.002)
    assert gaps.std() / gaps.mean() == pytest.approx(spread, abs=0.08)
    assert send_times(workload, (), 80, 20_000, seed=1, start=0) == pytest.approx(times / 2)


def test_a_trace_keeps_its_pattern_at_another_rate():
    trace = tuple(TraceRow(at, 10, 10) for at in (0, 1, 1, 6))
    times = send_times(replace(WORKLOADS["api"], arrival="trace"), trace, 1, 4, seed=1, start=0)
    assert times.tolist() == [0, 0.5, 0.5, 3]


def test_the_ramp_adds_64_clients_over_ten_minutes():
    workload = WORKLOADS["api-ramp"]
    starts = client_starts(workload.clients, workload.ramp_s)
    assert (len(starts), starts[0], starts[-1]) == (64, 0, 600)


def test_a_prefix_must_leave_room_for_the_opening():
    with pytest.raises(InputError, match="Shorten the prefix"):
        Workload(name="w", input_tokens=100, shared_prefix_tokens=95)
