"""Rewrites numbers that are spelt out, in English or Chinese, as digits."""

import re

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = (
    {word: n for n, word in enumerate(_SMALL.split())}
    | {word: 20 + 10 * n for n, word in enumerate(_TENS.split())}
    | {sign: n for n, sign in enumerate("零一二三四五六七八九")}
    | {"两": 2}
)
_STEPS = {"hundred": 100, "dozen": 12, "十": 10, "百": 100, "千": 1000}
_GROUPS = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "万": 10**4, "亿": 10**8}

_UNIT = "|".join(_SMALL.split()[1:10])
_ANY_SMALL, _ANY_TENS = _SMALL.replace(" ", "|"), _TENS.replace(" ", "|")
_UNDER_100 = rf"(?:(?:{_ANY_TENS})(?:[ -](?:{_UNIT})\b)?|{_ANY_SMALL})\b"
_SCALE = r" (?:hundred|dozen|thousand|million|billion)\b"
_SPELT = re.compile(
    rf"\b(?:{_UNDER_100}|a(?={_SCALE}))(?:{_SCALE}(?:(?: and)? {_UNDER_100})?){{0,8}}+"
    r"|(?<![\d第])[零一二两三四五六七八九十][零一二两三四五六七八九十百千万亿]{0,20}+",
    re.I,
)
_PART_OF_A_FRACTION = re.compile(
    r"[ -](?:half|third|quarter|fourth|fifth|tenth|and a half|point)s?\b"
    r"|分之|点[零一二三四五六七八九]"
)
_BEFORE_A_PRONOUN = re.compile(r"\b(?:no|this|that|the|each|which|any|every|and a|point) \Z", re.I)
_AFTER_A_PRONOUN = re.compile(r" (?:of|can|could|must|would|should|might|another|way|moment)\b")


def in_digits(text: str) -> str:
    """Rewrites "forty-two" and "四十二" as 42. It leaves fractions, and the pronoun "one"."""
    return _SPELT.sub(_as_digits, text)


def _as_digits(match: re.Match[str]) -> str:
    text, spelt = match.string, match[0].casefold()
    before = text[max(0, match.start() - 8) : match.start()]
    is_a_fraction = _PART_OF_A_FRACTION.match(text, match.end()) or before.endswith(
        ("point ", "分之", "点")
    )
    is_a_pronoun = spelt == "one" and (
        _BEFORE_A_PRONOUN.search(before) or _AFTER_A_PRONOUN.match(text, match.end())
    )
    is_in_a_word = spelt == "一" and before and not before.endswith(("是", "为", "于", "：", ":"))
    opens_a_word = spelt in ("一", "十") and text[match.end() : match.end() + 1] in tuple(
        "共起样些般定分"
    )
    if is_a_fraction or is_a_pronoun or is_in_a_word or opens_a_word:
        return match[0]
    total = group = digits = 0
    for word in re.findall(r"[a-z]+|\w", spelt):
        if word in _GROUPS:
            total, group, digits = total + (group + digits or 1) * _GROUPS[word], 0, 0
        elif word in _STEPS:
            group, digits = group + (digits or 1) * _STEPS[word], 0
        elif digits and word in _VALUES and not word.isascii():  # 三四 is "three or four"
            return match[0]
        else:
            digits += _VALUES.get(word, 0)
    return str(total + group + digits)
