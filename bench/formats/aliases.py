"""Makes and recognises the aliases that replace endpoints, folders and hosts in a bundle.

A store always gives one place the same alias, so runs and evaluations still pair after an import.
No .invalid name resolves and no folder's alias is a model id, so no alias can reach anything.
"""

import hashlib
import hmac
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from bench.core import request_body
from bench.core.evaluation import Evaluation
from bench.core.job_order import JobOrder
from bench.core.run import Run

_ENDPOINT = re.compile(r"https://hidden-[0-9a-f]{8}\.invalid(?:/(\S+))?")
_PATH = re.compile(r" \(folder [0-9a-f]{8}\)")
_ADVICE = (
    "Delete it and its evaluations, and import a bundle that keeps its locations, from "
    "`sizeup export --with-locations`. Or measure it afresh"
)
_NO_EXTRA_BODY = (
    "The text of its extra body was left out of its bundle. Delete the run, and import a bundle "
    "that keeps its prompts, from `sizeup export --with-prompts`. Or measure it afresh with the "
    "same extra body."
)


@dataclass(frozen=True)
class Aliases:
    """Makes the aliases of one store."""

    key: str
    """A secret of the store's, without which an alias cannot be checked against a guess."""

    def endpoint(self, url: str, hosted_api: str | None = None) -> str:
        """Returns the alias for a URL.

        `hosted_api` is a name in the price list. It is kept in the alias, so that it can be priced.
        """
        if _ENDPOINT.fullmatch(url):
            return url
        alias = f"https://hidden-{self._tag(url)}.invalid"
        return f"{alias}/{quote(hosted_api, safe='')}" if hosted_api else alias

    def path(self, path: str, short_name: str) -> str:
        return f"{short_name} (folder {self._tag(path)})"

    def host(self, name: str) -> str:
        return f"host {self._tag(name)}"

    def _tag(self, text: str) -> str:
        return hmac.new(self.key.encode(), text.encode(), hashlib.sha256).hexdigest()[:8]


def has_path(text: str) -> bool:
    """Returns whether the text holds the alias of a folder."""
    return _PATH.search(text) is not None


def hosted_api_of(endpoint: str) -> str | None:
    """Returns the price list's name that an endpoint's alias carries, if it has one."""
    alias = _ENDPOINT.fullmatch(endpoint)
    return unquote(alias[1]) if alias and alias[1] else None


def why_unreachable(*names: str | None) -> str | None:
    """Says why nothing can be run with these endpoints, models, arguments or extra bodies."""
    for name in filter(None, names):
        if request_body.lacks_its_text(name):
            return _NO_EXTRA_BODY
        if _ENDPOINT.search(name):
            return f"Its endpoint was left out of its bundle. {_ADVICE} at its real URL."
        if has_path(name):
            return f"The path of {name} was left out of its bundle. {_ADVICE} from its files."
    return None


def why_not_startable(run: Run | Evaluation) -> str | None:
    """Says why a run's server cannot be started or reached, if its bundle is the cause."""
    setup = run.setup
    return why_unreachable(setup.endpoint, setup.checkpoint, run.model, *setup.settings.engine_args)


def why_not_repeatable(run: Run) -> str | None:
    """Says why a run cannot be extended or measured again, if its bundle is the cause."""
    return why_not_startable(run) or why_unreachable(run.workload.extra_body)


def why_not_runnable(order: JobOrder) -> str | None:
    """Says why an order cannot be carried out, if it names an alias."""
    judge = order.task.scoring.judge if order.task else None
    if judge and _ENDPOINT.search(judge.endpoint):
        return "The judge's endpoint was left out of the task's bundle. Give its real URL."
    places = (name for spec in order.candidates for name in (spec.endpoint, spec.model))
    return why_unreachable(*places, order.workload.extra_body)
