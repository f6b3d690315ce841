"""How many cards a GPU's name stands for, as people spell it."""

import re

_COUNT_FIRST = re.compile(r"(?P<count>[1-9]\d{0,2})[\s_-]*[xX×*][\s_-]*(?P<name>[^\W_].+)")
_COUNT_LAST = re.compile(
    r"(?P<name>.+?)(?:[\s_(-]+[xX×*]|[x×*])\s*(?P<count>[1-9]\d?)\)?(?<!(?i:pcie x16))"
)


def split(gpu: str | None) -> tuple[int | None, str | None]:
    """The count, if it has one, and the card: "4xL40S" and "L40S x 4" are four of "L40S"."""
    found = _COUNT_FIRST.fullmatch(gpu or "") or _COUNT_LAST.fullmatch(gpu or "")
    return (int(found["count"]), found["name"]) if found else (None, gpu)


def spelt(gpu: str | None, cards: int | None) -> str | None:
    """As the catalogue spells several. A count in the name itself wins over `cards`."""
    own, name = split(gpu)
    count = own or cards or 1
    return f"{count} × {name}" if name and count > 1 else gpu
