"""How one server wants a task's requests phrased, as learnt from its refusals."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from bench.body import LIMITS, TEMPLATE_FIELDS
from bench.errors import EngineError
from bench.measure.address import Address
from bench.measure.dialect import Dialect
from bench.measure.endpoint import server_message
from bench.measure.keys import ABOUT_A_KEY
from bench.thinking import SWITCH

OWN_TEMPERATURE = (
    "{} refuses a temperature of 0, so it answered at its own, and its answers may vary."
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|insufficient balance", re.I)
_NO_MODEL = re.compile(
    r"model_not_found|(unknown|invalid|no such) model|model\b.{0,120}(not exist|not found)", re.I
)


class Question(NamedTuple):
    body: dict[str, Any]
    is_default: Callable[[str], bool]
    """Whether Sizeup chose a field, and so may drop it for a server that refuses it."""
    tag: Any
    """Comes back with the reply."""
    room: int = 0
    """Tokens that may be added to its limit if the model turns out to think."""


class Manner:
    def __init__(self, address: Address, model: str, key_advice: str) -> None:
        self.url, self.model, self.key_advice = address.url, model, key_advice
        self.dialect = Dialect(address, model, stream=False)
        self.changes = 0
        self.warnings: list[str] = []
        self._takes_temperature = self._may_change_version = True

    def phrased(self, question: Question, with_room: bool, with_limit: bool) -> dict[str, Any]:
        """Gives the request's body as this server takes it."""
        body = dict(question.body)
        if with_room:
            body |= {name: body[name] + question.room for name in LIMITS if body.get(name)}
        if not with_limit:
            body = {name: value for name, value in body.items() if name not in LIMITS}
        elif "max_tokens" in body:
            body.setdefault(self.dialect.length_key, body.pop("max_tokens"))
        if not self._takes_temperature and question.is_default("temperature"):
            body.pop("temperature", None)
        return body

    def adapt(self, question: Question, cause: str, detail: str, has_answered: bool) -> bool:
        """Whether the request may now be taken. Raises where no item would fare better."""
        said, refused = server_message(detail), cause in ("http 400", "http 422")
        about_key = cause == "http 403" or (refused and ABOUT_A_KEY.search(said))
        if cause == "http 401" or (about_key and not has_answered):
            raise EngineError(f"{self.url} refused access ({cause}). {self.key_advice}")
        if cause == "http 402" or _NO_CREDIT.search(detail):
            raise EngineError(f"{self.url} says that the account has run out ({cause}): {said}")
        if not has_answered and re.fullmatch(r"http (3\d\d|40[045])", cause):
            names_model = bool(_NO_MODEL.search(detail))
            if cause == "http 404" and self._may_change_version and not names_model:
                self._may_change_version = False
                return self._change(address=self.dialect.address.with_other_version())
            if names_model or not refused:
                raise EngineError(
                    f"{self.url} refused a request for {self.model} ({cause}): {said} Check the "
                    "model's name, and that the address is the base URL of a server with "
                    "OpenAI's chat API."
                )
        return refused and self._rephrase(question, cause, detail)

    def _rephrase(self, question: Question, cause: str, detail: str) -> bool:
        said = server_message(detail)
        if TEMPLATE_FIELDS in question.body and (TEMPLATE_FIELDS in said or SWITCH in said):
            raise EngineError(
                f"{self.url} refuses the switch for thinking ({cause}): {said} Leave thinking "
                "unset, and give the server's own field, such as reasoning_effort, as the extra "
                "body."
            )
        if self.dialect.length_key == "max_tokens" and "max_completion_tokens" in said:
            return self._change(length_key="max_completion_tokens")
        about_temperature = self._takes_temperature and "temperature" in said.lower()
        if about_temperature and question.is_default("temperature"):
            self._takes_temperature = False
            self.warnings.append(OWN_TEMPERATURE.format(self.model))
            return self._change()
        return False

    def _change(self, **fields: Any) -> bool:
        self.dialect = replace(self.dialect, **fields)
        self.changes += 1
        return True
