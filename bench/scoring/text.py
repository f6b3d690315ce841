"""Finds the answer in a reply, and splits text into words. Every pattern takes linear time."""

import re
import unicodedata
from collections import deque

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
_NAMED = re.compile(
    rf"\b(?:label|category|class|classification|sentiment|intent|topic|verdict){_IS}", re.I
)
BOLD = re.compile(r"\*\*([^*\n]{1,200}+)\*\*")
WRAPPING = " \t\r\n*_`\"'“”‘’«»"

# Emoji, and scripts that put no space between words, count character by character.
_ALONE = "\u0e00-\u0e7f\u2600-\u27bf\u3040-\u30ff\u3400-\u9fff\U0001f300-\U0001faff"
_SILENT = r"\s!-/:-@\[-`{-~¡-¿\u0964\u060c\u061f\u2000-\u206f\u20a0-\u20cf\u3000-\u303f\ufe0f"
_WORD = re.compile(
    r"(?:(?<![\w.%-])-|(?<!\w)[<>]=?)?\d++(?:,\d{3}(?!\d))*+(?:\.\d++)*+"
    r"|[a-z](?:\+\+?|#|-(?![\w-]))"  # C++, C#, A-
    rf"|[{_ALONE}]|[^{_SILENT}{_ALONE}\d]++"
)
_ORDINAL = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b")
_OPERATOR = re.compile(r"[<>=+/^@]|!=|(?<=[\w)]) ?\* ?(?=[\w(])")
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


def named_lines(answer: str) -> list[str]:
    """Returns what follows each "Label:", "Category:" or the like."""
    return [_line_from(rest, 0) for rest in _NAMED.split(answer)[1:]]


def words(text: str) -> Words:
    """Splits text into words, ignoring case, punctuation and Markdown. 1,000.50 becomes 1000.5."""
    text = unicodedata.normalize("NFKC", text).translate(_DASHES).casefold()
    matches = _WORD.findall(_ORDINAL.sub("", text).replace("n't", " not").replace("-$", "-"))
    return tuple(map(_plain_number, matches)) or tuple(text.strip(WRAPPING).split())


def essence(text: str) -> Words:
    """Returns the words and operators of an answer, so that `a < b` differs from `a > b`."""
    signs = _OPERATOR.findall(text.strip(WRAPPING).removeprefix("> "))
    return words(text) + tuple(sign.strip() for sign in signs)


def brief(text: str, most: int = 200) -> str:
    """Returns the text on one line, cut to at most `most` characters."""
    line = " ".join(text[: 2 * most].split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def _plain_number(word: str) -> str:
    word = word.replace(",", "")
    return word.rstrip("0").rstrip(".") if word.count(".") == 1 else word


def _last(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    return next(iter(deque(pattern.finditer(text), maxlen=1)), None)


def _line_from(text: str, start: int) -> str:
    return unfenced(text[start:]).lstrip(WRAPPING).partition("\n")[0]
