"""Tells what an answer does with a label that it mentions: gives it, weighs it or rejects it."""

from enum import IntEnum
from itertools import dropwhile

from bench.scoring.label_names import Mention
from bench.scoring.passage import CLAUSE, LINE, REACH, SENTENCE, SPACE, Passage
from bench.scoring.text import Words, word_set


class Role(IntEnum):
    """How firmly a label is given as the answer. Each has an example."""

    REJECTED = 0  # This isn't about billing.
    PASSING = 1  # Ask our billing team.
    HINTED = 2  # It might be billing.
    WEIGHED = 3  # The options are billing, refund and delivery.
    SAID = 4  # The problem is billing.
    CONCLUDED = 5  # So it is billing.
    NAMED = 6  # The best category is billing.
    HEADED = 7  # Category: billing
    FINAL = 8  # Final answer: billing


NAMING = word_set(
    "answer label category categories class classification sentiment intent topic verdict tag "
    "rating score choice option fit match prediction result decision conclusion output"
)
"""Nouns for the answer itself."""
_CHOOSING = word_set(
    "classify classified classifying categorize categorized categorise categorised labelled "
    "labeled tagged rate rated assign assigned belong belongs fall falls fits route routed filed "
    "marked leans leaning"
)
_PICKING = word_set("choose pick select go goes going say file put mark give lean consider call")
"""These give a label after "I", but as orders they are advice to a customer."""
LINKS = word_set("is s was be as seems appears looks sounds reads remains es ist est é 是 为")
_SUGGESTING = word_set(
    "indicates indicating suggests suggesting expresses conveys has concerns describes relates "
    "had shows reflects points makes making leaves"
)
FILLERS = LINKS | word_set(
    "a an the to of in into under with for towards toward about like it this that one would "
    "should will must most more very quite rather somewhat really clearly likely probably just "
    "indeed best therefore thus then here still overall related considered written case letter "
    "number text textbf mathrm"
)
"""Words that, like most adverbs, can come before a label without changing the sense."""
_LIMITING = word_set("partly partially hardly barely unlikely only wrongly incorrectly reply apply")
_ITEMS = word_set(
    "it this that review ticket message text email tweet post comment sentence statement query "
    "request question issue problem complaint matter case inquiry tone one article story"
)
_KINDS = (
    NAMING
    | _ITEMS
    | word_set("related reviews issues star stars experience feedback opinion dispute")
) - {
    "it",
    "this",
    "that",
}
"""Nouns that can follow a label without changing it, as in "a billing issue"."""
_CAN_FOLLOW = word_set(
    "as about towards toward rather not instead given due based with here overall for in out too "
    "then after"
)
_AFTER_AN_OPENING = word_set("as not rather it this they")
_ROUTING = word_set("route routed assign assigned belongs")
_QUEUES = word_set("team queue department")
_LITTLE = word_set("a an the to of in with for about")
_CONCLUDING = word_set("so therefore thus hence conclusion summary")
_SUMMING_UP = word_set("overall ultimately balance")
_TENTATIVE = word_set(
    "could might may maybe perhaps possible possibly potentially also tempting tempted"
)
_WEIGHING = word_set(
    "although though while initially initial glance another other others alternative "
    "alternatively secondary second runner between either or such including are example "
    "confidence"
)
_DOUBTS = word_set("if whether unless sure certain unclear cannot ca unable")
_REJECTING = word_set("not non never neither nor than instead unlikely nothing unrelated unlike")
_DENIALS = _REJECTING | word_set(
    "no wrong wrongly incorrectly mistake least worst without except excluding none hardly rule "
    "ruled rules nicht kein keine pas não ni niet не нет 不 非 没"
)
_INSIDE_A_DENIAL = FILLERS | word_set(
    "do think believe seem appear look sign signs call classify classified consider considered "
    "belong fall fit category label option out at all"
)
_QUOTING = word_set("mention mentions mentioned word words phrase term says said uses")
_FITTING = NAMING | word_set(
    "correct right fits apply applies applicable appropriate relevant suitable accurate closest "
    "better matches wins"
)
_UNFITTING = word_set("wrong incorrect irrelevant unlikely unrelated ruled less")
_AUXILIARIES = FILLERS - {"best"} | word_set("do does did are can seem good")
_QUOTES = '"“”«»`*「'


def role_of(passage: Passage, mention: Mention, is_foreign: bool) -> Role:
    """Returns a mention's role, from the words around it. `is_foreign` means not in English."""
    clause = _clause_before(passage, mention.start)
    verdict = _verdict_after(passage, mention.end)
    if not _DOUBTS.isdisjoint(clause) or (verdict is None and _is_in_doubt(passage, mention)):
        return Role.PASSING
    if verdict is False:
        return Role.REJECTED
    is_routed = passage.word(mention.end) in _QUEUES and not _ROUTING.isdisjoint(clause)
    stands_free = is_foreign or is_routed or _stands_free(passage, mention.end)
    if clause == ("but",) and passage.word(mention.start - 2) in ("anything", "everything"):
        return Role.REJECTED
    if not _DENIALS.isdisjoint(clause):
        is_rejected = stands_free and _denies_directly(clause, mention.start)
        return Role.REJECTED if is_rejected else Role.PASSING

    start = _start_of_link(passage, mention.start)
    lead = _lead_in(passage, start) + passage.words[start : mention.start]
    role = Role.NAMED if verdict else Role.PASSING
    if stands_free:
        role = max(role, _role_by_lead(passage, mention, start, lead))
    elif _is_a_kind_of_thing(passage, mention, lead):
        role = max(role, Role.HINTED)
    if role == Role.PASSING and (is_foreign or _stands_out(passage, mention, lead)):
        role = Role.HINTED
    return role if role == Role.PASSING else _tempered(role, passage, mention, lead)


def _clause_before(passage: Passage, position: int) -> Words:
    """Returns the words that could deny or doubt a label.

    In "The category for a card that has not come is …", the denial is no part of the statement.
    """
    clause = passage.before(CLAUSE, position)
    if clause[:1] == ("the",) and not NAMING.isdisjoint(clause[1:2]) and "is" in clause:
        return clause[:2] + clause[len(clause) - clause[::-1].index("is") - 1 :]
    return clause


def _is_a_filler(word: str) -> bool:
    return word in FILLERS or (word.endswith("ly") and word not in _LIMITING)


def _has_a_colon(passage: Passage, start: int, end: int) -> bool:
    """Tells whether a colon or an arrow comes before any of the words from `start` to `end`."""
    gaps = "".join(passage.gaps[max(start, 1) : end + 1])
    return any(sign in gaps for sign in (":", "=", "→", "⇒", "->"))


def _start_of_link(passage: Passage, position: int) -> int:
    """Steps back over the words between a subject and its label, such as "is most likely a"."""
    start = position
    while start > position - REACH and _is_a_filler(passage.word(start - 1)):
        if passage.breaks[start] >= SENTENCE and not _has_a_colon(passage, start, start):
            break
        start -= 1
    return start


def _lead_in(passage: Passage, start: int) -> Words:
    """Returns the clause that leads up to a link: "the category" of "the category is billing"."""
    goes_on = passage.breaks[start] == SPACE or _has_a_colon(passage, start, start)
    return (*passage.before(CLAUSE, start - 1), passage.words[start - 1]) if goes_on else ()


def _role_by_lead(passage: Passage, mention: Mention, start: int, lead: Words) -> Role:
    link = passage.words[start : mention.start]
    subject = lead[: len(lead) - len(link)]
    last = subject[-1] if subject else ""
    has_a_verb = not LINKS.isdisjoint(link)
    # In "Reason: it is a refund", the colon introduces a sentence and not the label.
    is_headed = _has_a_colon(passage, mention.start - (not has_a_verb) * len(link), mention.start)
    if _has_a_colon(passage, start, mention.start - 1) and has_a_verb and last not in NAMING:
        subject, last = (), ""
    is_linked = is_headed or has_a_verb

    if last == "boxed" or (is_linked and (last == "answer" or _is_final(subject))):
        return Role.FINAL
    if is_headed and not (NAMING.isdisjoint(subject) and _CHOOSING.isdisjoint(subject)):
        return Role.HEADED
    if not lead and passage.breaks[start] >= SENTENCE:
        return _role_of_an_opening(passage, mention)
    is_an_option = last in ("option", "choice") and not link
    if is_an_option and len(subject) == 1:
        return _role_of_an_opening(passage, Mention(start - 1, mention.end, mention.labels))
    verbs = _CHOOSING if {"i", "we", "it", "this"}.isdisjoint(subject) else _CHOOSING | _PICKING
    if last in verbs or (is_linked and not NAMING.isdisjoint(subject)):
        return Role.NAMED
    if (last in NAMING or last in _ITEMS or "as" in link) and not verbs.isdisjoint(subject):
        return Role.NAMED
    if is_an_option and not LINKS.isdisjoint(subject):
        return Role.FINAL if "answer" in subject else Role.NAMED

    sentence = passage.before(SENTENCE, mention.start)
    following = passage.after(CLAUSE, mention.end)[:2]
    is_about_the_item = not _ITEMS.isdisjoint(subject or link)
    is_a_kind = not _KINDS.isdisjoint(following[:1])
    is_said = (
        (is_linked and last != "there")
        or (last in _SUGGESTING and (is_about_the_item or is_a_kind))
        or (is_a_kind and (not subject or following[0] in NAMING) and "the" not in link)
        or (set(subject) <= _CONCLUDING | {"i", "think", "d", "but"} and not set(lead) <= _LITTLE)
        or (mention.start == 1 and lead in (("a",), ("an",)))
    )
    if not is_said or (_is_respelt(passage, mention) and subject and not is_about_the_item):
        return Role.PASSING
    if not _SUMMING_UP.isdisjoint(sentence + following):
        return Role.NAMED
    opens_the_answer = is_about_the_item and len(sentence) == mention.start
    is_concluded = opens_the_answer or not _CONCLUDING.isdisjoint(sentence)
    return Role.CONCLUDED if is_concluded else Role.SAID


def _is_final(subject: Words) -> bool:
    return "final" in subject and not NAMING.isdisjoint(subject)


def _role_of_an_opening(passage: Passage, mention: Mention) -> Role:
    """Returns the role of a label that opens a sentence, as in "Spam. It asks for money"."""
    end = mention.end + (passage.word(mention.end) in _KINDS and not passage.breaks[mention.end])
    if passage.breaks[end] == SPACE and passage.word(end) not in _AFTER_AN_OPENING:
        return Role.PASSING
    is_a_line = passage.breaks[mention.start] == passage.breaks[end] == LINE
    if mention.start == 0 or is_a_line:
        return Role.HEADED
    return Role.NAMED if passage.breaks[end] >= SENTENCE else Role.SAID


def _tempered(role: Role, passage: Passage, mention: Mention, lead: Words) -> Role:
    """Lowers the role of a label that is hedged, or that is one of several under review."""
    rest = passage.after(SENTENCE, mention.end)
    own = lead + passage.after(CLAUSE, mention.end)[:3]
    is_tentative = not _TENTATIVE.isdisjoint(own)
    is_first_thought = "first" in own and "at" in own
    has_an_alternative = rest[:1] == ("or",) and len(mention.labels) == 1
    is_a_list = len(mention.labels) > 2 or (len(mention.labels) > 1 and role < Role.SAID)
    if not _WEIGHING.isdisjoint(lead) or is_first_thought or has_an_alternative or is_a_list:
        return Role.WEIGHED
    if is_tentative:
        return Role.WEIGHED if "but" in rest or "however" in rest else Role.HINTED
    return role


def _verdict_after(passage: Passage, end: int) -> bool | None:
    """Reads "… is the best fit" or "…: yes" as True, and "… does not apply" or "…: no" as False."""
    is_answered = passage.breaks[end] > SPACE
    if is_answered:
        if end == len(passage.words) or not any(sign in passage.gaps[end] for sign in ":?-–—"):
            return None
        reply = (passage.words[end], *passage.after(CLAUSE, end + 1))
        if len(reply) == 1 and reply[0] in ("yes", "true", "no", "false"):
            return reply[0] in ("yes", "true")
    else:
        reply = passage.after(CLAUSE, end)
        reply = reply[1:] if reply[0] in NAMING else reply
        if reply == ("is",):  # "Refund is not right. Billing is."
            return True
        if not reply or not (reply[0] in LINKS | _FITTING or reply[0] not in _CAN_FOLLOW):
            return None
    first, *rest = [*dropwhile(_AUXILIARIES.__contains__, reply), ""]
    if first == "not":
        fit = next(dropwhile(_AUXILIARIES.__contains__, rest), "")
        return False if fit in _FITTING or fit == "best" else None
    if first in _UNFITTING and rest[0] in ("", "here", "out", "likely", "appropriate", "as"):
        return False
    first = rest[0] if first in ("my", "our", "final") else first
    return True if (first in _FITTING or first == "best") and not is_answered else None


def _is_in_doubt(passage: Passage, mention: Mention) -> bool:
    """Tells whether a label is part of a question or a condition."""
    end = passage.end_of(SENTENCE, mention.end)
    is_own_mark = end == mention.end and any("?" in label for label in mention.labels)
    is_asked = (
        "?" in passage.gaps[end] and not is_own_mark and passage.breaks[mention.end] != CLAUSE
    )
    has_a_condition = not {"if", "unless"}.isdisjoint(passage.after(CLAUSE, mention.end)[:3])
    return is_asked or has_a_condition


def _denies_directly(clause: Words, position: int) -> bool:
    """Tells "is not about billing" from "did not get a refund", which rejects no label."""
    denial = next(dropwhile(_INSIDE_A_DENIAL.__contains__, reversed(clause)), "")
    if denial == "no":  # "There was no delivery" may be just why the label is delivery
        return position == 1 or "sign" in clause or "signs" in clause
    return denial in _REJECTING or denial.startswith("rule")


def _stands_free(passage: Passage, end: int) -> bool:
    """Tells whether a label is used as itself, and not to describe a noun: "a negative balance"."""
    word = passage.word(end)
    is_closed = passage.breaks[end] > SPACE or passage.gaps[end].strip(" -") != ""
    return (
        is_closed
        or word in _KINDS
        or word in _CAN_FOLLOW
        or word in _AFTER_AN_OPENING
        or word == "or"
    )


def _is_a_kind_of_thing(passage: Passage, mention: Mention, lead: Words) -> bool:
    """Tells whether the item itself is said to be something such as "a bug report"."""
    is_of_the_item = lead[:1] in (("this",), ("it",)) and "is" in lead[1:3]
    is_short = len(lead) <= 4 and len(passage.after(CLAUSE, mention.end)) == 1
    return is_of_the_item and is_short and not _is_respelt(passage, mention)


def _is_respelt(passage: Passage, mention: Mention) -> bool:
    """Tells whether a label such as exchange_rate is written as plain words."""
    is_a_name = all("_" in label for label in mention.labels)
    return is_a_name and not _is_marked(passage, mention)


def _is_marked(passage: Passage, mention: Mention) -> bool:
    """Tells whether a label is quoted, bold or written with underscores."""
    before, *inside, after = passage.gaps[mention.start : mention.end + 1]
    is_wrapped = before.endswith((*_QUOTES, "'")) and any(x in _QUOTES + "'" for x in after[:2])
    return is_wrapped or any("_" in gap for gap in inside)


def _stands_out(passage: Passage, mention: Mention, lead: Words) -> bool:
    """Tells whether a label is set apart from the prose, or is in what "the intent is to" do."""
    if not _QUOTING.isdisjoint(lead):
        return False
    is_retitled = "_" in min(mention.labels) and "_" not in passage.gaps[mention.start + 1]
    if is_retitled and NAMING.isdisjoint(lead + passage.after(CLAUSE, mention.end)):
        return False  # as in: tap "Change PIN"
    is_an_afterthought = passage.breaks[mention.end] >= SENTENCE and any(
        sign in passage.gaps[mention.start] for sign in ("(", "—", "–", " - ", ">", "|")
    )
    return _is_marked(passage, mention) or is_an_afterthought or {"intent", "is", "to"} <= set(lead)
