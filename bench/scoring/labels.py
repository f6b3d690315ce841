"""Reads which one of a set of labels an answer gives.

It cuts off a made-up next example, finds each mention of a label, and gives that a role. The answer
is the label with the strongest role, if no other label has that role too.
"""

import re
from functools import lru_cache

from bench.scoring.label_names import LabelNames, Mention
from bench.scoring.label_roles import FILLERS, NAMING, Role, role_of
from bench.scoring.passage import CLAUSE, LINE, SENTENCE, SPACE, Passage
from bench.scoring.text import CORRECTION, before_a_next_example, stated, unfenced, word_set

Roles = list[tuple[Mention, Role]]
_BULLET = re.compile(r"^[ \t]*+(?:[-*•+]|\d{1,3}[.)])[ \t]++(?=\S)", re.M)
_PADDING = re.compile(r"(?<=\d) ?(?:/|out of) ?(?:5|10)\b|\bin other words\b|[✅✓✔]", re.I)
_QUOTED_ITEM = re.compile(
    r"\b(?:message|ticket|review|text|for|says|phrase) [\"“]([^\"“”\n]{12,400}+)[\"”]", re.I
)
_ANSWER_TAG = re.compile(r"<(?:answer|label|category)>", re.I)
_IN_A_LIST = word_set(
    "or nor and vs versus maybe perhaps possibly a an the it could might be also else"
)
_VERBS = word_set("is fits seems would applies")
_ENGLISH = word_set("the is it this that to of and you your i are be for with not was")
_FOREIGN = word_set("der die das ist ein eine el la le les es est une un una de het een il")
_MOST_PHRASES = 20


def read(labels: LabelNames, answer: str, cut_off: bool = False) -> set[str]:
    """Returns the one label that the answer gives, or else any that it leaves open."""
    if not cut_off and (whole := labels.named(unfenced(answer))):
        return {whole}
    headings = set()
    for part in before_a_next_example(answer):
        heading = answer[len(part) :].partition(":")[0]
        if heading in headings:  # a run of examples, with no answer before it
            return set()
        if given := _given(labels, part, Role.CONCLUDED):
            return given
        headings.add(heading)
    if cut_off:  # only a firm statement counts, as the model may still have been making up its mind
        return _given(labels, _without_a_broken_end(labels, answer), Role.CONCLUDED)
    return _given(labels, answer, Role.HINTED)


@lru_cache(maxsize=8)
def labels_of(names: tuple[str, ...]) -> LabelNames:
    return LabelNames(names)


def _given(labels: LabelNames, answer: str, least: Role) -> set[str]:
    """Returns the labels with the strongest role, if it is at least `least`."""
    text = unfenced(_ANSWER_TAG.sub("\nAnswer: ", answer))
    text = _BULLET.sub("• ", _PADDING.sub("", text))
    text = _QUOTED_ITEM.sub(lambda quote: quote[0] if labels.named(quote[1]) else "text", text)
    corrections = [match.start() for match in CORRECTION.finditer(text)][-1:]
    roles = _roles(labels, text)
    if corrections:
        corrected = _roles(labels, text[corrections[0] :])
        roles = corrected if any(role >= Role.SAID for _, role in corrected) else roles

    standing: dict[str, Role] = {}
    rejected: set[str] = set()
    previous_end = -2
    for mention, role in roles:
        if role == Role.FINAL and mention.start > previous_end + 1:  # unless it goes on a list
            standing = {}
        previous_end = mention.end if role == Role.FINAL else previous_end
        for label in mention.labels:
            if role == Role.REJECTED:
                rejected.add(label)
                standing.pop(label, None)
            else:
                standing[label] = max(role, standing.get(label, role))
    best = max(standing.values(), default=Role.PASSING)
    strongest = {label for label, role in standing.items() if role == best}
    if best >= least:
        return set() if best == Role.WEIGHED and len(strongest) == 1 else strongest
    if least > Role.HINTED:
        return set()
    is_taken_back = any(role > Role.PASSING for _, role in roles)
    if len(rejected) == 1 and not is_taken_back:
        return labels.opposite(rejected.pop())
    symbol = labels.named(stated(answer) or text.partition("\n")[0])  # such as "+", with no words
    return {symbol} if symbol and not roles else set()


def _roles(labels: LabelNames, text: str) -> Roles:
    """Returns each mention in the text with its role, in order."""
    passage = Passage(text)
    mentions = _joined(passage, list(labels.mentions(passage)), bool(labels.aliases))
    is_foreign = _is_foreign(passage)
    roles = [(mention, role_of(passage, mention, is_foreign)) for mention in mentions]
    if all(role < Role.NAMED for _, role in roles):
        roles = sorted(roles + _reworded(labels, passage, mentions), key=lambda x: x[0].start)
    entries = {mention for mention in mentions if _is_an_entry(passage, mention)}
    is_a_list = len({mention.labels for mention in entries}) > 1
    for n, (mention, role) in enumerate(roles):
        is_ticked = role == Role.NAMED and passage.word(mention.end) in ("yes", "true")
        if mention in entries and role > Role.PASSING and not is_ticked:
            is_a_heading = role <= Role.SAID and "•" in passage.gaps[mention.start]
            roles[n] = mention, Role.WEIGHED if is_a_list or is_a_heading else role
    return roles


def _joined(passage: Passage, mentions: list[Mention], has_options: bool) -> list[Mention]:
    """Makes one mention of each run such as "billing, refund or delivery", or "B) copper"."""
    joined: list[Mention] = []
    for mention in mentions:
        if joined and _goes_with(passage, joined[-1], mention, has_options):
            first = joined.pop()
            mention = Mention(first.start, mention.end, first.labels | mention.labels)
        joined.append(mention)
    return joined


def _goes_with(passage: Passage, first: Mention, second: Mention, has_options: bool) -> bool:
    between = passage.words[first.end : second.start]
    if between:
        has_a_verb = passage.word(second.end) in _VERBS and passage.breaks[second.end] == SPACE
        is_joined = between[0] in ("or", "nor") or (between[0] == "and" and not has_a_verb)
        return is_joined and _IN_A_LIST.issuperset(between)
    gap = passage.gaps[first.end]
    if "\n" in gap or passage.word(second.end) in _VERBS:
        return False
    is_its_text = has_options and passage.breaks[second.end] > SPACE
    is_repeated = first.labels == second.labels and gap == " "
    return is_its_text or is_repeated or any(sign in gap for sign in ",/|&、")


def _is_an_entry(passage: Passage, mention: Mention) -> bool:
    """Tells whether a label opens a line in the way that an entry of a list does."""
    start = mention.start - (passage.word(mention.start - 1) == "option")
    if passage.breaks[start] != LINE:
        return False
    is_lettered = len(passage.words[mention.start]) == 1 and mention.end > mention.start + 1
    is_explained = any(sign in passage.gaps[mention.end].partition("\n")[0] for sign in ":)-–—")
    return "•" in passage.gaps[start] or is_lettered or is_explained


def _reworded(labels: LabelNames, passage: Passage, mentions: list[Mention]) -> Roles:
    """Finds reworded labels where an answer belongs: alone, or after "The category is"."""
    is_one_phrase = passage.words and passage.end_of(CLAUSE, 1) == len(passage.words)
    starts = [0] if is_one_phrase and passage.word(0) not in FILLERS else []
    for n in range(1, len(passage.words)):
        is_set_off = passage.gaps[n].strip(" -_,.\\") != "" or passage.words[n - 1] in FILLERS
        if is_set_off and passage.words[n] not in FILLERS and len(starts) < _MOST_PHRASES:
            around = passage.before(SENTENCE, n - 1) + passage.words[n - 1 : n + 8]
            starts += [] if NAMING.isdisjoint(around) else [n]
    taken = {n for mention in mentions for n in range(mention.start, mention.end)}
    roles: Roles = []
    for start in starts:
        end = start + 1
        while passage.gaps[end] in (" ", "-", "_", "\\_") and end < passage.end_of(CLAUSE, end):
            if passage.words[end] in ("for", "category") or end > start + 12:
                break
            end += 1
        is_new = not taken.issuperset(range(start, end))
        if is_new and (label := labels.reworded(passage.words[start:end])):
            mention = Mention(start, end, frozenset([label]))
            if (role := role_of(passage, mention, False)) >= Role.NAMED:
                roles.append((mention, role))
    return roles


def _is_foreign(passage: Passage) -> bool:
    """Tells whether the text is in another language, in which roles cannot be told apart."""
    return _ENGLISH.isdisjoint(passage.words) and any(
        word in _FOREIGN or (word.isalpha() and not word.isascii()) for word in passage.words
    )


def _without_a_broken_end(labels: LabelNames, answer: str) -> str:
    """Drops the last line of a cut-off answer if it ends in a label that may be unfinished."""
    passage = Passage(answer[-500:])
    last = [mention for mention in labels.mentions(passage) if mention.end == len(passage.words)]
    if not last or answer.endswith((".", "!")):
        return answer
    starts_an_entry = passage.breaks[last[0].start] == LINE and last[0].start > 0
    is_open = starts_an_entry or labels.may_go_on(passage.words[last[0].start :])
    return answer.rpartition("\n")[0] if is_open else answer
