"""Finds the answer in a reply, and splits text into words. Every pattern takes linear time."""

import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from itertools import islice

Words = tuple[str, ...]

_THINKING = "think|thinking|thought|reasoning"
_OPENS = re.compile(rf"<(?:{_THINKING})>|\[think\]|<\|channel\|>analysis|<\|channel>", re.I)
_CLOSES = re.compile(
    rf"</(?:{_THINKING})>|\[/think\]|<\|channel\|>final<\|message\|>|<channel\|>", re.I
)
_FENCE = re.compile(r"```(?:[\w+-]{1,20}[ \t]*+\r?\n(?!\s*+```))?")
_TAG = re.compile(r"</?answer>|<\|\w{1,20}\|>", re.I)
_BOXED = re.compile(r"\\(?:boxed|fbox)\{((?:[^{}]|\{[^{}]{0,200}+\}){0,200}+)\}")
_LATEX_TEXT = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]{0,200}+)\}")
_IS = r"[*_\"']{0,3} ?(?:[:=]|is\b(?!\?| (?:not|right|wrong|correct|incorrect)\b):?)"
_FINAL = re.compile(rf"<answer>|\banswer{_IS}|^#### (?=[-$]?\d\S*+[ \r]*+$)", re.I | re.M)
_SHORT_FOR_ANSWER = re.compile(r"^A:(?=[^\n]*+\Z)", re.M)
_NEXT_EXAMPLE = re.compile(
    r"\n[ #*>]{0,6}+(?:(?:next|new|another|customer) )?(?:text|question|q|problem|input|message"
    r"|ticket|review|email|tweet|sentence|example|exercise|user|human)(?: ?#?\d{1,3})?\**+:"
    r"|<\|(?:im_end|im_start|endoftext|eot_id)\|>",
    re.I,
)
CORRECTION = re.compile(
    r"(?:^|(?<=[.,;!?…—–(-]))[ *_]{0,4}+(?:(?:but|no|oh|hmm),? )?(?:actually|wait|correction|sorry"
    r"|oops|scratch that|i meant?|on (?:second thoughts?|reflection|closer \w++)"
    r"|let me (?:reconsider|correct|re-?check|re-?read))\b",
    re.I | re.M,
)
"""Words with which a model takes back what it has said."""
BOLD = re.compile(r"\*\*([^*\n]{1,200}+)\*\*")
WRAPPING = " \t\r\n*_`\"'“”‘’«»"

# Emoji, and scripts that put no space between words, count character by character.
_ALONE = "\u0e00-\u0e7f\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff\U0001f300-\U0001faff"
_SILENT = r"\s!-/:-@\[-`{-~¡-¿\u0964\u060c\u061f\u2000-\u206f\u20a0-\u20cf\u3000-\u303f\ufe0f→⇒"
_WORD = re.compile(
    r"(?:(?<![\w.%-])-|(?<!\w)[<>]=?)?\d++(?:,\d{3}(?!\d))*+(?:\.\d++)*+"
    r"|[a-zA-Z]{1,3}+-(?![\w>-])"  # AB-
    rf"|[{_ALONE}]|[^{_SILENT}{_ALONE}\d]++(?:\+\+|[+#](?!\w))?"  # C++, C#, Disney+
)
_AROUND_WORDS = re.compile(f"({_WORD.pattern})")
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b", re.I)
_OPERATOR = re.compile(r"[<>=+/^@]|!=|(?<=[\w)]) ?\* ?(?=[\w(])|(?<![\w.])\.(?=[^\W\d])")
_DASHES = str.maketrans("−‐‑’", "---'")


def answer_in(reply: str) -> str:
    """Returns a reply without its thinking, which may lack either of its tags."""
    if closed := _last(_CLOSES, reply):
        opened = _OPENS.search(reply)
        before_thinking = reply[: opened.start()] if opened else ""
        reply = reply[closed.end() :].strip() or before_thinking
    return _OPENS.split(reply, maxsplit=1)[0].strip()


def unfenced(text: str) -> str:
    """Returns the text without code fences, <answer> tags and special tokens."""
    return _TAG.sub("\n", _FENCE.sub("\n", text)).strip()


def stated(answer: str) -> str | None:
    """Returns the last line that is given as the answer: boxed, or after "Answer:" or the like."""
    if boxed := _last(_BOXED, answer):
        return _LATEX_TEXT.sub(r"\1", boxed[1])
    final = _last(_FINAL, answer) or _last(_SHORT_FOR_ANSWER, answer)
    return _line_from(answer, final.end()) if final else None


def before_a_next_example(answer: str) -> Iterator[str]:
    """Yields the answer up to each of the first places where it may run on into a made-up example.

    A heading such as "Question:" can also repeat the real item, so the caller takes the first
    part that holds an answer.
    """
    for heading in islice(_NEXT_EXAMPLE.finditer(answer), 3):
        yield answer[: heading.start()]


def words(text: str) -> Words:
    """Splits text into words, ignoring case, punctuation and Markdown. 1,000.50 becomes 1000.5."""
    text = _normalised(text).casefold()
    return tuple(map(_plain_number, _WORD.findall(text))) or tuple(text.strip(WRAPPING).split())


def words_and_gaps(text: str) -> tuple[Words, list[str], list[str]]:
    """Returns the words, the same as they are written, and the gaps before, between and after."""
    pieces = _AROUND_WORDS.split(_normalised(text))
    written = pieces[1::2]
    return tuple(_plain_number(word.casefold()) for word in written), written, pieces[::2]


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def unwrapped(text: str) -> str:
    """Returns text without the quotes or Markdown that are on both sides of it. A* stays A*."""
    text = text.strip()
    depth = min(len(text) - len(text.lstrip(WRAPPING)), len(text) - len(text.rstrip(WRAPPING)))
    return text[depth : len(text) - depth] or text


def essence(text: str) -> Words:
    """Returns the words and signs of an answer, so that `a < b` differs from `a > b`."""
    bare = text.strip(WRAPPING).removeprefix("> ")
    signs = [sign.strip() for sign in _OPERATOR.findall(bare)]
    has_a_star = text.count("*") == 1 and text.rstrip(". ").endswith("*")
    return (*words(text), *signs, *"*" * has_a_star)


def brief(text: str, most: int = 200) -> str:
    """Returns the text on one line, cut to at most `most` characters."""
    line = " ".join(text[: 2 * most].split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def _normalised(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).translate(_DASHES)
    return _ORDINAL.sub("", text).replace("n't", " not").replace("N'T", " NOT").replace("-$", "-")


def _plain_number(word: str) -> str:
    word = word.replace(",", "")
    return word.rstrip("0").rstrip(".") if word.count(".") == 1 else word


def _last(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    return next(iter(deque(pattern.finditer(text), maxlen=1)), None)


def _line_from(text: str, start: int) -> str:
    return unfenced(text[start:]).lstrip(WRAPPING).partition("\n")[0]
