"""Reads the number that an answer arrives at."""

import re
from dataclasses import dataclass
from fractions import Fraction

from bench.scoring.number_words import in_digits
from bench.scoring.text import BOLD, CORRECTION, WRAPPING, before_a_next_example, stated, unfenced

_SCALES = {
    "%": Fraction(1, 100),
    "percent": Fraction(1, 100),
    "thousand": Fraction(10**3),
    "million": Fraction(10**6),
    "billion": Fraction(10**9),
    "万": Fraction(10**4),
    "亿": Fraction(10**8),
}
_LETTER = r"[^\W\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
"""A letter or digit of a script that puts spaces round numbers."""
_NUMBER = re.compile(
    rf"(?P<minus>(?<!{_LETTER})(?<![)%-])-[$€£¥₹]?|\b(?:minus|negative) (?=[\d.,]++\W*+\Z)|负)?"
    rf"(?<!{_LETTER})(?<!\^)"
    r"(?:(?:(?P<whole>\d++) )?(?P<over>\d++)/(?P<under>\d++)(?![.,]\d)"
    r"|(?P<dotted>\d{1,3}(?:\.\d{3}){1,6},\d++)"
    r"|(?P<grouped>\d{1,3}(?:(?:,\d\d(?!\d)){0,4}(?:,\d{3}(?!\d))++|(?: \d{3}(?![\d/-]))++)"
    r"(?:\.\d++)?)"
    r"|(?P<plain>\d++(?:[.,]\d++)?|(?<!\.)\.\d++)(?:e(?P<power>[-+]?\d{1,3})\b)?)"
    r"(?: ?(?P<scale>[%万亿]|(?:percent|thousand|million|billion)\b))?",
    re.I,
)
_LATEX_FRACTION = re.compile(r"(\d?)\\[dt]?frac\{(\d++)\}\{(\d++)\}")
_THIN_SPACE = re.compile(r"(?<=\d)(?:\{,\}|,?\\[,!]|[\u00a0\u2009\u202f])(?=\d{3})")
_ASIDE = re.compile(r"\([^()]{0,200}+\)")
_REASON = re.compile(r"[.;] |,? (?:because|since|as)\b")
_CHOICE = re.compile(r"\d%? or \W?\d")
_UNFINISHED = re.compile(r" ?[-+*×÷] ?\d")
_SETTING = re.compile(
    r"\b(?:in|after|for|over|per|within|from|on|every|with|than|across|among|out of) "
    r"(?:(?:the|all|an?|his|her|their|those|these|first|last|next) ){0,2}\$?\Z"
)
_CONDITION = re.compile(r"(?<!and)(?<!but) (?:if|when|after|because|since|assuming) [^,=]*+\Z")
_DENIED = re.compile(r"(?:\bnot|n't|\binstead of|\brather than) \$?\Z")
_DESCRIBES = re.compile(r"-[a-z]{2}")
_RESULT = re.compile(r"=[ *$€£¥₹\\]*+")
_NEW_CLAUSE = re.compile(r"[,;.] | (?:so|and|but|then)\b")
_EXPLANATION = re.compile(
    r"^[\W_]{0,6}+(?:explanation|reasoning"
    r"|here(?:'s| is) (?:how|why|the (?:explanation|working)))\b",
    re.I | re.M,
)
_AFTERWORD = re.compile(
    r"\n[\W_]{0,6}+(?:(?:check|verification|note)\**+:|(?:to|let's|let me) (?:verify|double-check)"
    r"|let me know)",
    re.I,
)
_CONCLUSION = re.compile(r"(?:\A|(?<=[.\n])) ?(?:So|Therefore|Thus)\b[^\d.\n]{1,200}+\.?\Z")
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


def read(answer: str, question: str = "", cut_off: bool = False) -> Number | None:
    """Returns the number that is given as the answer, or None if there is no one such number.

    A made-up next example is ignored. A cut-off answer must have stated its number and gone on.
    """
    answer = _without_latex(answer)
    for part in before_a_next_example(answer):
        is_finished = stated(part) or part.endswith("\n") or answer[len(part)] == "<"
        if is_finished and (number := _read(part, question)):
            return number
    if not cut_off:
        return _read(answer, question)
    whole_lines = answer.rpartition("\n")[0]
    return None if CORRECTION.search(answer) else alone(stated(whole_lines) or "")


def alone(text: str) -> Number | None:
    """Returns the number if the text is a number and nothing more."""
    text = _without_latex(text).strip(WRAPPING + "$€£¥₹").removesuffix(".").strip(WRAPPING)
    match = _NUMBER.fullmatch(text) or (len(text) < 80 and _NUMBER.fullmatch(in_digits(text)))
    return _number(match) if match else None


def _read(answer: str, question: str) -> Number | None:
    """Takes the number after "Answer:" or the like, or else one that opens or ends the answer."""
    text = unfenced(answer)
    line = stated(answer) or ""
    claim = _REASON.split(line, maxsplit=1)[0]
    claim = claim if _NUMBER.search(claim) else in_digits(claim)
    if _CHOICE.search(claim):
        return None
    # "Answer:" may also head the whole working, whose first line is then no answer yet.
    is_bare = "=" not in claim and _NUMBER.match(claim.lstrip(_BEFORE))
    is_final = is_bare or text.endswith(line.strip()) or "\\boxed" in answer
    claimed = _all_in(_without_asides(claim).rpartition("=")[2])
    if claimed and is_final and not _is_corrected(text, claimed[0][0]):
        return (
            None if _UNFINISHED.match(claimed[0].string, claimed[0].end()) else _number(claimed[0])
        )
    first_line = text.partition("\n")[0]
    opening = alone(first_line) if first_line.strip() != "1." else None
    if opening and not _is_corrected(text, opening.text):  # its reasons follow
        return opening
    afterword = _AFTERWORD.search(text)
    if afterword and not CORRECTION.search(text, afterword.start()):
        before = text[: afterword.start()]
        is_concluded = not before.endswith(":") and text.count("\n", afterword.end()) < 3
        text = before if is_concluded and _NUMBER.search(before) else text
    last = _last_number(text, question)
    heading = _EXPLANATION.search(text)
    if heading and text[: heading.start()].strip() == first_line.strip():
        opening = _last_number(first_line, question)
        if opening and last and opening.text not in question and not opening.equals(last):
            return None if "=" in text else opening  # its own working contradicts it
    return last


def _is_corrected(text: str, number: str) -> bool:
    """Tells whether the answer, after last giving this number, takes it back and gives another."""
    correction = CORRECTION.search(text, max(0, text.rfind(number)))
    return bool(correction and _NUMBER.search(text, correction.end()))


def _last_number(text: str, question: str) -> Number | None:
    """Returns, from the last line with numbers, the one in bold or else the one that it ends on."""
    if not _NUMBER.search(text):
        text = in_digits(text)
    elif conclusion := _CONCLUSION.search(text[-300:]):
        spelt = in_digits(conclusion[0])
        new = {x[0] for x in _all_in(spelt)} - {x[0] for x in _all_in(in_digits(question))}
        text = spelt if new else text
    line = next((line for line in reversed(text.splitlines()) if _NUMBER.search(line)), None)
    if line is None:
        return None
    bold = [match for span in BOLD.findall(line) for match in _all_in(span)]
    if len(bold) == 1:
        return _number(bold[0])
    return None if _CHOICE.search(line) else _number(_result(_without_asides(line), text, question))


def _result(line: str, text: str, question: str) -> re.Match[str]:
    """Returns the line's last number, passing over those that only describe the result.

    Such are the last numbers of "$18 in 7 days", "3 miles of a 4-mile walk" and "18, not 20".
    """
    found = _all_in(line)[-10:]
    if len(found) == 1:
        return found[0]
    given = {match[0] for match in _all_in(question)}
    equals_sign = _RESULT.match(text, max(0, text.rfind("=")))
    worked_out = equals_sign and _NUMBER.match(text, equals_sign.end())
    if condition := _CONDITION.search(line, max(0, len(line) - 200)):
        main = [match for match in found if match.start() < condition.start()]
        is_result = main and worked_out and main[-1][0] == worked_out[0]
        if main and main[-1][0] not in given and (is_result or found[-1][0] in given):
            found = main
    while len(found) > 1:
        earlier, last = found[-2:]
        lead = line[max(0, last.start() - 30) : last.start()]
        is_setting, is_given = bool(_SETTING.search(lead)), last[0] in given
        follows_the_result = (
            worked_out
            and worked_out[0] == earlier[0]
            and not _NEW_CLAUSE.search(line, earlier.end(), last.start())
        )
        describes = _DESCRIBES.match(line, last.end()) or _DENIED.search(lead)
        if not (describes or is_setting + is_given + bool(follows_the_result) >= 2):
            break
        found.pop()
    return found[-1]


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
