"""Writes the commands that a user runs against a deployment: a first request, and a load check."""

import json
import shlex
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from bench.core import hardware, request_body, thinking
from bench.core.sessions import SESSION_HEADER
from bench.core.setups import GPUS, Setup
from bench.core.task import Item
from bench.deploy.plan import API_KEY, DeployPlan
from bench.report.repeat_commands import repeat_command

YOUR_INPUT = "YOUR INPUT"
ITEMS_COMPARED = 500


def shared_part(items: Sequence[Item]) -> Item:
    """Returns an item with what a task's items have in common, and a placeholder for the input."""
    requests = [json.loads(item.request) for item in items[:ITEMS_COMPARED]]
    shared = {
        name: value
        for name, value in requests[0].items()
        if all(request.get(name) == value for request in requests)
    }
    opening = []
    # The last message of each is its input, so it is never shared.
    for turn in zip(*(request["messages"][:-1] for request in requests), strict=False):
        if any(message != turn[0] for message in turn):
            break
        opening.append(turn[0])
    messages = [*opening, {"role": "user", "content": YOUR_INPUT}]
    return Item(0, request_body.as_text(shared | {"messages": messages}), ())


def scored_request(plan: DeployPlan) -> dict[str, Any] | None:
    """Returns the request that makes the deployed server answer as the scored one did."""
    if plan.scored is None:
        return None
    request = {"model": plan.served_name} | plan.scored.request
    # Answers were scored without the model's own sampling defaults, which the server now has.
    neutral: dict[str, Any] = {"repetition_penalty": 1}
    if request.get("temperature"):
        neutral |= {"top_p": 1, "top_k": -1, "min_p": 0}
    request |= {name: value for name, value in neutral.items() if name not in request}
    if plan.scored.thinks is not None and plan.scored.thinks != plan.server_thinks:
        request = request_body.merged(request, thinking.switch(plan.scored.thinks))
    return request


def first_request(plan: DeployPlan) -> str:
    """Returns a curl command that sends the scored request, or else a greeting."""
    greeting = {"model": plan.served_name, "messages": [{"role": "user", "content": "Hello"}]}
    key = f' -H "Authorization: Bearer ${API_KEY}"'  # vLLM alone also asks for it, if it is set
    data = shlex.quote(json.dumps(scored_request(plan) or greeting, ensure_ascii=False))
    url = f"{plan.url}/v1/chat/completions"
    session = f" -H '{SESSION_HEADER}: session-1'" if plan.routing == "session_affinity" else ""
    return f"curl {url}{key}{session} -H 'Content-Type: application/json' -d {data}"


def check_command(plan: DeployPlan) -> str:
    """Returns the command that searches for the whole deployment's capacity."""
    run, settings = plan.run, thinking.settings_to_repeat(plan.run).of_requests()
    check = replace(
        run,
        setup=Setup(endpoint=plan.url, gpu=_all_cards(plan), settings=settings),
        api_key_env=API_KEY if plan.wishes.has_nginx else None,
        seed=None,
        searched_sla=plan.wishes.sla,
    )
    return repeat_command(check, plan.task, plan.served_name)


def _all_cards(plan: DeployPlan) -> str | None:
    """Names the cards of all the servers, since the check measures them all at once."""
    setup = plan.run.setup
    if plan.servers == 1 or (plan.cpu and plan.wishes.on_one_host):
        return hardware.name_of(setup)
    cards, count = hardware.of(setup), plan.servers * (plan.gpus or 1)
    return (
        hardware.with_card_count(cards.card_name, count) if cards and count <= GPUS.high else None
    )
