"""Reads the messages of a conversation in a user's file, and simplifies them to plain text."""

from collections.abc import Sequence
from typing import Any, Literal

from bench.core.errors import InputError
from bench.core.workload import Message, Prompt
from bench.formats.table import header_key

Turn = dict[str, Any]
"""A message in OpenAI's form."""
_ROLES: dict[str, Literal["system", "user", "assistant"]] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "tool", "function"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model", "bot"), "assistant"),
}
_OPENAI_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_CORE_FIELDS = ("role", "from", "content", "value")


def read_turn(where: str, turn: Any) -> Turn:
    """Returns one message in OpenAI's form, converting ShareGPT's field names and roles."""
    message = turn if isinstance(turn, dict) else {}
    fields = {header_key(key): value for key, value in message.items()}
    role = fields.get("role", fields.get("from"))
    content = fields.get("content", fields.get("value"))
    if not isinstance(role, str) or not isinstance(content or "", str | list):
        raise InputError(
            f'{where}: each message needs "role" and "content", or "from" and "value".'
        )
    name = role.strip().lower()
    if name not in _ROLES:
        raise InputError(f"{where}: the role {role[:30]!r} is not system, user or assistant.")
    others = {key: value for key, value in message.items() if header_key(key) not in _CORE_FIELDS}
    content_field = {"content": content} if fields.keys() & {"content", "value"} else {}
    return {"role": name if name in _OPENAI_ROLES else _ROLES[name], **content_field, **others}


def text_of(turn: Turn) -> str:
    """Returns a message's text, joining its parts if it has several."""
    content = turn.get("content") or ""
    if isinstance(content, list):
        content = " ".join(
            str(part.get("text", "") if isinstance(part, dict) else part) for part in content
        )
    return str(content).encode(errors="replace").decode().strip()  # JSON allows lone surrogates


def plain_prompt(turns: Sequence[Turn], length: int | None) -> Prompt | None:
    """Returns a conversation up to its last user message, or None if the user says nothing.

    Consecutive messages of one role are joined, since chat templates insist that roles alternate.
    `length` is the number of output tokens. Without it, a closing answer's length is used.
    """
    system: list[Message] = []
    messages: list[Message] = []
    for turn in turns:
        message = Message(_ROLES[turn["role"]], text_of(turn))
        if message.role == "system":
            system.append(message)
        elif messages and messages[-1].role == message.role:
            messages[-1] = Message(message.role, f"{messages[-1].content}\n\n{message.content}")
        elif (message.content or _has_media(turn)) and (messages or message.role == "user"):
            messages.append(message)
    if messages and messages[-1].role == "assistant":
        # The recorded answer tells how long an answer this prompt calls for.
        length = length or max(1, len(messages[-1].content.encode()) // 4)
        messages.pop()
    return Prompt((*system, *messages), length) if messages else None


def _has_media(turn: Turn) -> bool:
    parts = turn.get("content")
    return isinstance(parts, list) and any(
        isinstance(part, dict) and "text" not in part for part in parts
    )


def lost_when_plain(turns: Sequence[Turn]) -> list[str]:
    """Returns a phrase for each thing that is lost or changed when turns are sent as plain text."""
    roles = [turn["role"] for turn in turns]
    non_system_roles = [_ROLES[role] for role in roles if _ROLES[role] != "system"]
    losses = {
        "the system role (its text opens the user's message)": len(non_system_roles) < len(roles),
        "the tool role (its text goes as the user's)": bool({"tool", "function"} & set(roles)),
        "images, audio and files": any(map(_has_media, turns)),
        "what the assistant says before the user's first message": non_system_roles[:1]
        == ["assistant"],
    }
    fields = [
        key for turn in turns for key, value in turn.items() if value and key not in _CORE_FIELDS
    ]
    return [phrase for phrase, applies in losses.items() if applies] + fields
