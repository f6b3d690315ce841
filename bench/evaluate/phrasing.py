"""Learns from a server's refusals how it wants a task's requests phrased."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from bench.core import answer_format
from bench.core.errors import EngineError
from bench.core.request_body import LIMITS, TEMPLATE_FIELDS
from bench.core.thinking import SWITCH
from bench.measure.address import Address
from bench.measure.endpoint import OWN_FIELD_ADVICE, server_message
from bench.measure.keys import ABOUT_A_KEY
from bench.measure.request_format import RequestFormat

OWN_TEMPERATURE = (
    "{} refuses a temperature of 0, so it used its own default. Its accuracy may vary from run to "
    "run."
)
FREE_TEXT = "The judge, {}, refuses structured output, so it was asked for free text."
_ABOUT_THE_FORMAT = re.compile(r"response.?format|schema|structured|guided|grammar", re.I)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|insufficient balance", re.I)
_NO_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|no such) model|model\b.{0,120}(not exist|not found)", re.I
)


class ChatRequest(NamedTuple):
    """One request to send to a candidate or a judge."""

    body: dict[str, Any]
    is_default: Callable[[str], bool]
    """Whether Sizeup chose a field, and so may drop it for a server that refuses it."""
    tag: Any
    """Comes back with the reply."""
    room: int = 0
    """Tokens that may be added to its limit if the model turns out to think."""


class Phrasing:
    """The address and field names that one server takes, which change as it refuses requests.

    `changes` counts them, so that a request that was sent before the last one can be sent again.
    """

    def __init__(self, address: Address, model: str, key_advice: str) -> None:
        self.url, self.model, self.key_advice = address.url, model, key_advice
        self.dialect = RequestFormat(address, model, stream=False)
        self.changes = 0
        self.warnings: list[str] = []
        self._takes_temperature = self.takes_a_schema = self._may_change_version = True

    def body_for(self, request: ChatRequest, with_room: bool, with_limit: bool) -> dict[str, Any]:
        """Returns the request's body as this server takes it."""
        body = dict(request.body)
        if with_room:
            body |= {name: body[name] + request.room for name in LIMITS if body.get(name)}
        if not with_limit:
            body = {name: value for name, value in body.items() if name not in LIMITS}
        elif "max_tokens" in body:
            body.setdefault(self.dialect.length_key, body.pop("max_tokens"))
        if not self._takes_temperature and request.is_default("temperature"):
            body.pop("temperature", None)
        if not self.takes_a_schema and request.is_default(answer_format.FIELD):
            body.pop(answer_format.FIELD, None)
        return body

    def adapt(self, request: ChatRequest, cause: str, detail: str, has_answered: bool) -> bool:
        """Learns from a failure, and tells whether the request is worth sending again at once.

        Raises EngineError if no other item would fare better, as with a wrong key or model name.
        """
        message, is_bad_request = server_message(detail), cause in ("http 400", "http 422")
        about_key = cause == "http 403" or (is_bad_request and ABOUT_A_KEY.search(message))
        if cause == "http 401" or (about_key and not has_answered):
            raise EngineError(f"{self.url} refused access ({cause}). {self.key_advice}")
        if cause == "http 402" or _NO_CREDIT.search(detail):
            raise EngineError(f"{self.url} says that the account has run out ({cause}): {message}")
        if not has_answered and re.fullmatch(r"http (3\d\d|40[045])", cause):
            names_model = bool(_NO_MODEL.search(detail))
            if cause == "http 404" and self._may_change_version and not names_model:
                self._may_change_version = False
                return self._change(address=self.dialect.address.with_other_version())
            if names_model or not is_bad_request:
                raise EngineError(
                    f"{self.url} refused a request for {self.model} ({cause}): {message} Check the "
                    "model's name, and that the address is the base URL of a server with "
                    "OpenAI's chat API."
                )
        return is_bad_request and self._rephrase(request, cause, detail, has_answered)

    def _rephrase(self, request: ChatRequest, cause: str, detail: str, has_answered: bool) -> bool:
        """Changes the field that the server complained of, if Sizeup may. Tells whether it did."""
        message = server_message(detail)
        if TEMPLATE_FIELDS in request.body and (TEMPLATE_FIELDS in message or SWITCH in message):
            raise EngineError(
                f"{self.url} refuses the switch for thinking ({cause}): {message} "
                f"{OWN_FIELD_ADVICE}"
            )
        if self.dialect.length_key == "max_tokens" and "max_completion_tokens" in message:
            return self._change(length_key="max_completion_tokens")
        about_temperature = self._takes_temperature and "temperature" in message.lower()
        if about_temperature and request.is_default("temperature"):
            self._takes_temperature = False
            self.warnings.append(OWN_TEMPERATURE.format(self.model))
            return self._change()
        # This is true only for a judge, since a job settles its candidates' format beforehand.
        may_drop_schema = self.takes_a_schema and request.is_default(answer_format.FIELD)
        # A refusal need not name the field, so a server that has answered nothing is tried anyway.
        if may_drop_schema and (_ABOUT_THE_FORMAT.search(message) or not has_answered):
            self.takes_a_schema = False
            self.warnings.append(FREE_TEXT.format(self.model))
            return self._change()
        return False

    def _change(self, **fields: Any) -> bool:
        self.dialect = replace(self.dialect, **fields)
        self.changes += 1
        return True
