"""Reads the number that an answer arrives at."""

import re
from dataclasses import dataclass
from fractions import Fraction

from bench.scoring.text import BOLD, WRAPPING, stated, unfenced

_SCALES = {
    "%": Fraction(1, 100),
    "percent": Fraction(1, 100),
    "thousand": Fraction(10**3),
    "million": Fraction(10**6),
    "billion": Fraction(10**9),
}
_NUMBER = re.compile(
    r"(?P<minus>(?<![\w)%-])-[$€£¥₹]?|\b(?:minus|negative) (?=[\d.,]++\W*+\Z))?(?<![\w^])"
    r"(?:(?:(?P<whole>\d++) )?(?P<over>\d++)/(?P<under>\d++)(?![.,]\d)"
    r"|(?P<dotted>\d{1,3}(?:\.\d{3}){1,6},\d++)"
    r"|(?P<grouped>\d{1,3}(?:(?:,\d\d(?!\d)){0,4}(?:,\d{3}(?!\d))++|(?: \d{3}(?![\d/-]))++)"
    r"(?:\.\d++)?)"
    r"|(?P<plain>\d++(?:[.,]\d++)?|(?<!\.)\.\d++)(?:e(?P<power>[-+]?\d{1,3})\b)?)"
    r"(?: ?(?P<scale>%|(?:percent|thousand|million|billion)\b))?",
    re.I,
)
_LATEX_FRACTION = re.compile(r"(\d?)\\[dt]?frac\{(\d++)\}\{(\d++)\}")
_THIN_SPACE = re.compile(r"(?<=\d)(?:\{,\}|,?\\[,!]|[\u00a0\u2009\u202f])(?=\d{3})")
_ASIDE = re.compile(r"\([^()]{0,200}+\)")
_REASON = re.compile(r"[.;] |,? (?:because|since|as)\b")
_CHOICE = re.compile(r"\d%? or \W?\d")
_UNFINISHED = re.compile(r" ?[-+*×÷] ?\d")
_SETTING = re.compile(r"\b(?:in|after|for|over|per|within|from|on|every) (?:the |all )?\$?\Z")
_NAMES = re.findall(
    r"\w+",
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen twenty",
)
_BEFORE = WRAPPING + "$€£¥₹\\([~≈"
_LONGEST = 200


@dataclass(frozen=True)
class Number:
    """A number as it was written. Its full value is `value` times `scale`, as in "25%"."""

    text: str
    value: Fraction
    decimals: int | None
    """The decimal places that it was written with. None for a fraction."""
    scale: Fraction = Fraction(1)

    def equals(self, expected: "Number") -> bool:
        """Tells whether this is the expected number. 25% matches both 25 and 0.25.

        It may be more exact than one that is expected to two decimal places or more.
        """
        if self.value * self.scale == expected.value * expected.scale:
            return True
        if self.scale != expected.scale and 1 not in (self.scale, expected.scale):
            return False
        places = self.decimals if expected.decimals is None else expected.decimals
        if places is None or places < 2:
            return self.value == expected.value
        return abs(self.value - expected.value) <= Fraction(1, 2 * 10**places)


def read(answer: str, question: str = "") -> Number | None:
    """Returns the number that is stated as the answer, or None if there is no one such number.

    Failing a statement, it takes a number that is alone on the first line. Failing that, from the
    last line with numbers, the one in bold or else the last.
    """
    answer = _without_latex(answer)
    text = unfenced(answer)
    lines = text.splitlines() or [""]
    line = stated(answer) or ""
    claim = _REASON.split(line, maxsplit=1)[0]
    if _CHOICE.search(claim):
        return None
    # "Answer:" may also head the whole working, whose first line is then no answer yet.
    is_bare = "=" not in claim and _NUMBER.match(claim.lstrip(_BEFORE))
    is_final = is_bare or text.endswith(line.strip()) or "\\boxed" in answer
    claimed = _all_in(_without_asides(claim).rpartition("=")[2])
    if claimed and is_final:
        return (
            None if _UNFINISHED.match(claimed[0].string, claimed[0].end()) else _number(claimed[0])
        )
    if lines[0].strip() != "1." and (opening := alone(lines[0])):  # its reasons follow
        return opening
    last = next((line for line in reversed(lines) if _NUMBER.search(line)), None)
    if last is None:
        return alone(line or text)
    bold = [match for span in BOLD.findall(last) for match in _all_in(span)]
    if len(bold) == 1:
        return _number(bold[0])
    return None if _CHOICE.search(last) else _number(_result(_without_asides(last), question))


def alone(text: str) -> Number | None:
    """Returns the number if the text is a number and nothing more."""
    text = _without_latex(text).strip(WRAPPING + "$€£¥₹").removesuffix(".").strip(WRAPPING)
    if text.casefold() in _NAMES:
        return Number(text, Fraction(_NAMES.index(text.casefold())), 0)
    match = _NUMBER.fullmatch(text)
    return _number(match) if match else None


def _result(line: str, question: str) -> re.Match[str]:
    """Returns the line's last number, unless that only repeats the question: "$18 in 7 days"."""
    *earlier, last = _all_in(line)
    is_setting = earlier and _SETTING.search(line[: last.start()][-20:])
    is_given = is_setting and last[0] in (match[0] for match in _all_in(question))
    return earlier[-1] if is_given else last


def _all_in(text: str) -> list[re.Match[str]]:
    return list(_NUMBER.finditer(text))


def _without_asides(line: str) -> str:
    bare = _ASIDE.sub(" ", line)
    return bare if _NUMBER.search(bare) else line


def _without_latex(text: str) -> str:
    text = _LATEX_FRACTION.sub(lambda match: f"{match[1]} {match[2]}/{match[3]}".lstrip(), text)
    text = _THIN_SPACE.sub(",", text)
    return text.replace("−", "-").replace("\\$", "$").replace("\\%", "%")


def _number(match: re.Match[str]) -> Number | None:
    """Converts a match of `_NUMBER`. Returns None if it is absurdly long or divides by zero."""
    if len(match[0]) > _LONGEST or (match["under"] and not int(match["under"])):
        return None
    if match["under"]:
        value = int(match["whole"] or 0) + Fraction(int(match["over"]), int(match["under"]))
        decimals = None
    else:
        if match["grouped"]:  # 1,234.5 or 1 234.5
            digits = re.sub("[, ]", "", match["grouped"])
        elif match["dotted"]:  # 1.234,5
            digits = match["dotted"].replace(".", "").replace(",", ".")
        else:
            digits = match["plain"].replace(",", ".")
        power = int(match["power"] or 0)
        value = Fraction(digits) * Fraction(10) ** power
        decimals = len(digits.partition(".")[2]) - power
    scale = _SCALES.get((match["scale"] or "").casefold(), Fraction(1))
    return Number(match[0], -value if match["minus"] else value, decimals, scale)
