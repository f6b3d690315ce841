"""Hosted APIs' habits: thinking that uses up the token limit, unlisted names, and prices."""

# ruff: noqa: F401, F811 (pytest finds imported fixtures by name)

import pytest

from bench.core.candidate import Candidate
from bench.core.evidence import evidence_from
from bench.core.request_body import limit_of
from bench.evaluate import task_requests
from bench.evaluate.task_requests import THINKING_ROOM
from bench.formats import list_prices
from bench.service import pricing
from bench.service.library import Library
from tests.chat_server import refuses, rightly, says
from tests.endpoint_fixtures import STEP, TASK, serve, tickets

USUAL_LIMIT = 64


def thinker(needs=300, shows="usage", answer=rightly, most=None):
    """A model that thinks for `needs` tokens before it answers, and may write `most` in all."""

    def reply(body):
        limit = limit_of(body)
        if most and (limit or 0) > most:
            return refuses(400, f"max_tokens must be at most {most}")
        is_cut_off = limit is not None and limit < needs
        if is_cut_off and shows == "error":
            return refuses(400, "max_tokens or model output limit was reached")
        status, payload = says("", "length") if is_cut_off else answer(body)
        spent = limit if is_cut_off else needs
        payload["usage"]["completion_tokens"] = spent
        if shows == "usage":
            payload["usage"]["completion_tokens_details"] = {"reasoning_tokens": spent - 1}
        if shows == "tags" and is_cut_off:
            payload["choices"][0]["message"]["content"] = "<think> Is it odd or is it not"
        return status, payload

    return reply


def score(cli, server, *options):
    """Asks in free text, so that no trial of structured output is among the requests."""
    options = ("--concurrency", 1, "--free-text", *options)
    result = cli("evaluate", "m", "--endpoint", server.url, *TASK, *options)
    (found,) = result.json["evaluations"]
    return found["correct"], found["cut_off"], found["failed"]


@pytest.mark.parametrize("shows", ["usage", "nothing", "tags", "error"])
def test_a_model_that_thinks_is_asked_again_with_room_and_only_once(cli, serve, shows):
    server = serve(thinker(shows=shows))
    assert score(cli, server) == score(cli, server, "--scorer", "exact") == (20, 0, 0)
    assert [limit_of(x) for x in server.bodies] == [
        USUAL_LIMIT,
        *[USUAL_LIMIT + THINKING_ROOM] * 20,
    ]


def test_a_limit_that_the_user_set_is_kept(cli, serve):
    server = serve(thinker())
    assert (score(cli, server, "--max-tokens", 40), len(server.bodies)) == ((0, 20, 0), 20)


def test_a_model_that_only_rambles_gets_no_more(cli, serve):
    server = serve(lambda body: says("Well, that all depends on", "length"))
    assert (score(cli, server), len(server.bodies)) == ((0, 20, 0), 20)


def test_room_that_the_api_refuses_becomes_its_own_limit(cli, serve):
    server = serve(thinker(most=4096))
    assert (score(cli, server), len(server.bodies)) == ((20, 0, 0), 22)


def test_an_answer_that_is_cut_off_even_with_room_is_not_bought_again(cli, serve):
    server = serve(thinker(needs=50_000))
    assert score(cli, server) == score(cli, server, "--scorer", "exact") == (0, 20, 0)
    assert len(server.bodies) == 21


def test_empty_answers_that_an_earlier_release_kept_are_asked_again(cli, serve, monkeypatch):
    server = serve(thinker())
    with monkeypatch.context() as patch:
        patch.setattr(task_requests, "THINKING_ROOM", 0)
        assert score(cli, server) == (0, 20, 0)
    assert score(cli, server) == (20, 0, 0)


def test_a_judge_that_thinks_gets_room_too(cli, serve):
    judge = serve(thinker(3000, answer=lambda body: says("Verdict: correct")))
    judged = ("--scorer", "judge", "--judge", "j", "--judge-endpoint", judge.url)
    assert score(cli, serve(), *judged) == (20, 0, 0)


def test_the_task_is_timed_and_extended_as_it_is_scored(cli, serve):
    def like_openai(body):
        if "max_tokens" in body:
            return refuses(400, "Use 'max_completion_tokens' instead.")
        return refuses(400, "'temperature' is fixed") if "temperature" in body else thinker()(body)

    server = serve(like_openai)
    given = ("--endpoint", server.url, *TASK, "--concurrency", 1, "--requests", 4)
    (run,) = cli("measure", "m", *given).json
    assert (run["steps"][0]["output_tokens"], run["evaluation"]["correct"]) == (300, 20)
    (longer,) = cli("measure", "--extend", run["id"], "--budget", 1, "--json").json
    assert len(longer["steps"]) > 1
    assert {step["output_tokens"] for step in longer["steps"]} - {None} == {300}


def test_a_model_that_does_not_think_is_timed_at_the_usual_limit(cli, serve):
    server = serve()
    cli("measure", "m", "--endpoint", server.url, *TASK, "--concurrency", 1, "--requests", 4)
    assert {limit_of(body) for body in server.bodies} == {USUAL_LIMIT}


@pytest.mark.parametrize("suffix", [":nitro", ":floor"])
def test_a_routing_suffix_is_sent_though_it_is_not_listed(cli, serve, suffix):
    server = serve(rightly, ["org/m"])
    assert cli("evaluate", f"org/m{suffix}", "--endpoint", server.url, *TASK).status == 0
    assert {body["model"] for body in server.bodies} == {f"org/m{suffix}"}
    assert "does not serve" in cli("evaluate", f"n{suffix}", "--endpoint", server.url, *TASK).err
    url, model = "https://openrouter.ai/api", "openai/gpt-oss-120b"
    routed, plain = (list_prices.at_endpoint(url, name) for name in (model + suffix, model))
    assert plain is not None
    assert routed == (plain if suffix == ":floor" else None)  # the fastest provider's is unknown


@pytest.mark.parametrize("host", ["api.together.ai", "api.together.xyz"])
def test_both_of_togethers_addresses_have_list_prices(host):
    listed = list_prices.at_endpoint(f"https://{host}", "openai/gpt-oss-120b")
    assert listed.name == "together/openai/gpt-oss-120b"


def like_deepinfra(output):
    prices = {"input_tokens": 0.2, "output_tokens": output}
    return {"data": [{"id": "m", "metadata": {"pricing": prices}}]}


@pytest.mark.parametrize(
    ("listing", "expected"),
    [
        (like_deepinfra(0.6), {"input": 0.2, "output": 0.6}),
        ([{"id": "m", "pricing": {"input": 1, "output": 3}}], {"input": 1, "output": 3}),
        *((like_deepinfra(bad), {}) for bad in (0, -1, "0.6", None, float("nan"))),
    ],
)
def test_a_price_in_the_providers_list_of_models_is_used(cli, serve, listing, expected):
    server, library = serve(lambda body: says("Hello")), Library()
    server.listing = listing
    (made,) = cli("measure", "m", "--endpoint", server.url, *STEP).json
    book = pricing.book_for(library, [Candidate(evidence_from(library.load(made["id"])))])
    prices = book.prices.get(f"m at {server.url}", {})
    assert {kind: price.money.amount for kind, price in prices.items()} == expected
