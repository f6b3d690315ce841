"""Finds the verdict in a judge's reply, where the judge did not keep to the form that was asked."""

import re
from typing import Any

from bench.scoring.fields import json_in
from bench.scoring.text import word_set, words

_HEADING = re.compile(
    r"(?:^|(?<=[.,] ))[^\w\n]{0,12}+(?:\d\. \W{0,4})?(?:(?:my|the|final|overall) ){0,2}"
    r"(?:verdict|judge?ment|grade)[*_\"' ]{0,4}+(?::|=|>|is\b|[-–—]|\r?$)",
    re.I | re.M,
)
"""Only a heading that opens a line or a sentence counts, as any other may quote the answer."""
_JSON_ON_ITS_OWN_LINE = re.compile(r"^\{", re.M)
_END_OF_SENTENCE = re.compile(r"(?<=[.!?])\s++|\n")
_END_OF_CLAUSE = re.compile(r"[.,;:!(\n<–—]| - | (?:because|since|as(?= (?:it|the)\b)|and) ")
_INTRODUCTION = re.compile(
    r"\A\W{0,8}+(?:(?:therefore|thus|hence|so|overall|in \w++"
    r"|(?:based on|according to|by) the \w++),"
    r"|(?:final )?(?:answer|result|decision|conclusion|assessment|evaluation)\W{0,3}:)?"
    r"[\W_]{0,12}+",
    re.I,
)
_BEFORE_A_VERDICT = word_set(
    "the this it its candidate s answer reply response model assistant is was has so therefore "
    "thus i d would will mark judge grade rate consider find as to be fully entirely completely "
    "clearly factually indeed"
)
_AFTER_A_VERDICT = word_set("the answer request question to it ✅ ❌ ✓ ✔ ✗ ✘")
_RESERVATIONS = word_set("or but however although though except only partly partially if unless")


def fields_of(text: str) -> dict[str, Any]:
    """Returns the fields, by lower-case name, of a JSON object that opens a line of the reply."""
    opening = _JSON_ON_ITS_OWN_LINE.search(text)
    value = json_in(text[opening.start() :]) if opening else None
    return {name.casefold(): x for name, x in value.items()} if isinstance(value, dict) else {}


def verdict_in(text: str, yes: str, no: str) -> bool | None:
    """Returns whether the verdict is `yes`. Returns None if there is none, or if two disagree.

    It is the JSON's "verdict" or what follows a heading such as "Verdict:". Failing those, it is
    the first or last sentence, if that says no more than "The answer is correct" and a reason.
    """
    meanings = {(yes,): True, (no,): False, ("not", yes): False}
    if yes == "correct":
        meanings |= {("wrong",): False}
    fields = fields_of(text)
    said = [str(fields["verdict"])] if "verdict" in fields else []
    if not (said and text.startswith("{")):
        said += [text[heading.end() : heading.end() + 200] for heading in _HEADING.finditer(text)]
    verdicts = {_opening_verdict(passage, meanings, True) for passage in said}
    if not said:
        last_sentence = _END_OF_SENTENCE.split(text[-400:])[-1]
        ends = (text[:400], text.rpartition("\n")[2][:400], last_sentence)
        verdicts = {_opening_verdict(passage, meanings, False) for passage in ends} - {None}
    return verdicts.pop() if len(verdicts) == 1 else None


def _opening_verdict(
    passage: str, meanings: dict[tuple[str, ...], bool], is_headed: bool
) -> bool | None:
    """Reads the verdict that a passage opens with. Without a heading, a "but" withdraws it."""
    sentence = _END_OF_SENTENCE.split(_INTRODUCTION.sub("", passage), maxsplit=1)[0]
    clause, *rest = _END_OF_CLAUSE.split(sentence, maxsplit=1)
    following = words("".join(rest))
    verdict = meanings.get(
        tuple(x for x in words(clause) if x not in _BEFORE_A_VERDICT and x not in _AFTER_A_VERDICT)
    )
    is_reserved = verdict and not is_headed and not _RESERVATIONS.isdisjoint(following)
    is_a_lead_in = not is_headed and words(clause)[-2:] == ("correct", "answer")
    return (
        None
        if "?" in clause or following[:1] == ("or",) or is_reserved or is_a_lead_in
        else verdict
    )
