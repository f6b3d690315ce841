"""Parses GPU names such as "2x RTX 3090", and looks up each card's memory and speed.

Drivers, result files and people all spell a card differently. `read` maps every spelling to one
`Hardware`. A card that is not in the catalogue can be described by its figures.
"""

import re
import tomllib
from functools import cache, lru_cache

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from bench.core.errors import InputError, check_range
from bench.core.paths import DATA
from bench.core.setups import GPUS, Setup

UNKNOWN_GPU = "GPU unknown"
NAME_CACHE_SIZE = 4096
LEAST_CAPABILITY = {"fp8": 8.9, "fp4": 10.0}
"""The compute capability needed to compute in each format. Older cards compute in 16 bits."""
USABLE_SHARE = 0.92
"""The usable GiB for each advertised GB of an unlisted card. It is the catalogue's lowest, with
ECC.
"""
MEMORY_TOLERANCE = 0.1
"""How far a stated memory may be from the usual. Drivers and clouds call a 48 GB card 45 or 46 GB.
"""
EXAMPLE_DESCRIPTION = "My card (24 GB, 900 GB/s, 80 TFLOPS, 300 W)"
"""An example of how to describe a card that is not in the catalogue."""

_COUNTS = {"dual": 2, "two": 2, "three": 3, "quad": 4, "four": 4, "eight": 8}
_COUNT_FIRST = re.compile(r"(?P<count>[1-9]\d{0,2})[\s_-]*[xX×*][\s_-]*(?P<name>[^\W_].+)")
_COUNT_IN_WORDS = re.compile(rf"(?P<count>{'|'.join(_COUNTS)}|[1-8]) +(?P<name>(?!gi?b).+)", re.I)
_COUNT_LAST = re.compile(
    r"(?P<name>.+?)(?:[\s_(-]+[xX×*]|[x×*])\s*(?P<count>[1-9]\d?)\)?(?<!(?i:pcie x16))"
    r"(?P<memory>[\s,(]+\d+ ?(?i:gb)[\w )]*)?"
)
_COUNT_AFTER = re.compile(r"(?P<name>.+?)[\s_(-]+(?P<count>[1-9]\d?) ?[xX×]\)?")
_BARE_MEMORY = re.compile(r"(?<=[ _-])(\d{2,3})(?:g\b|$)", re.I)
"""Matches a memory size with no full unit, as in "4090 48G" and "4090 48"."""
_NUMBER = r"(?<![\d.])(\d{1,6}(?:\.\d+)?) ?"
_MEMORY = re.compile(_NUMBER + r"(gi?b)(?![a-z/])", re.I)
_BANDWIDTH = re.compile(_NUMBER + r"([gt])b/s", re.I)
_TFLOPS = re.compile(_NUMBER + r"tflops?", re.I)
_WATTS = re.compile(_NUMBER + r"w\b", re.I)
_VIRTUAL_SLICE = re.compile(r"-\d{1,2}[QCAB]\b")
"""A virtual machine's share of a card, such as A40-12Q."""
_VARIANT_WORDS = {"ti", "super", "laptop", "mobile", "d", "nvl", "mig", "max"}
"""A name with one of these is a different card from the name without."""


class Gpu(Struct, frozen=True):
    """The specifications of one kind of card."""

    name: str
    words: tuple[str, ...]
    """The words that a name must all contain in order to mean this card."""
    usable_gib: float
    bandwidth_gb_s: float
    fp16_tflops: float
    tdp_w: float | None = None
    memory_gb: float | None = None
    """The advertised memory."""
    capability: float | None = None
    """CUDA's compute capability, which decides the formats that the card runs."""


class Hardware(Struct, frozen=True):
    """The cards of one server: which kind, and how many."""

    card: str
    """The catalogue's name for it, or else the text given."""
    count: int = 1
    memory_gb: float | None = None
    """Each card's memory, where it is more than is usual for that card."""

    @property
    def card_name(self) -> str:
        return f"{self.card} {self.memory_gb:g}GB" if self.memory_gb else self.card

    @property
    def name(self) -> str:
        """The canonical spelling, under which prices are kept. `read` can parse it."""
        return f"{self.count} × {self.card_name}" if self.count > 1 else self.card_name

    @property
    def gpu(self) -> Gpu | None:
        """One card's figures, from the catalogue or from its description."""
        usual = next((gpu for gpu in gpus() if gpu.name == self.card), None)
        if not (usual and usual.memory_gb and self.memory_gb):
            return usual or _parse_description(self.card)
        usable = usual.usable_gib * self.memory_gb / usual.memory_gb
        return replace(usual, name=self.card_name, usable_gib=usable, memory_gb=self.memory_gb)

    @property
    def usable_gib(self) -> float | None:
        """The usable memory of each card."""
        gpu = self.gpu
        return gpu.usable_gib if gpu else _usable_gib(self.card)

    @property
    def rated_watts(self) -> float | None:
        """The rated power of all the cards together."""
        gpu = self.gpu
        return gpu.tdp_w * self.count if gpu and gpu.tdp_w else None

    def with_count(self, count: int) -> "Hardware":
        return replace(self, count=count)


@cache
def gpus() -> tuple[Gpu, ...]:
    """Returns the catalogue's cards."""
    listed = tomllib.loads((DATA / "gpus.toml").read_text(encoding="utf-8"))
    return msgspec.convert(listed["gpu"], tuple[Gpu, ...])


@lru_cache(NAME_CACHE_SIZE)
def split(text: str | None) -> tuple[int | None, str | None]:
    """Splits a name into its count, if it has one, and its card.

    Both "4xL40S" and "L40S x 4" give (4, "L40S").
    """
    for pattern in (_COUNT_FIRST, _COUNT_IN_WORDS, _COUNT_LAST, _COUNT_AFTER):
        if match := pattern.fullmatch((text or "").strip()):
            singular = re.sub(r"(?<=\d{4})'?s\b", "", match["name"])  # as in "two 3090s"
            count = _COUNTS.get(match["count"].lower()) or int(match["count"])
            return count, singular + (match.groupdict().get("memory") or "")
    return None, text


def with_card_count(text: str | None, cards: int | None) -> str | None:
    """Returns the text as "N × card" if there are several cards, and otherwise unchanged.

    A count in the text itself takes priority over `cards`.
    """
    stated_count, name = split(text)
    count = stated_count or cards or 1
    return f"{count} × {name}" if name and count > 1 else text


@lru_cache(NAME_CACHE_SIZE)
def read(text: str) -> Hardware:
    """Parses any spelling of a server's cards. An unknown card keeps its text as its name."""
    count, name = split(text)
    as_given = Hardware((name or "").strip(), count or 1)
    with_unit = replace(as_given, card=_BARE_MEMORY.sub(r"\1GB", as_given.card))
    gpu = None if _parse_description(as_given.card) else _find_in_catalogue(with_unit.card)
    if gpu is None:
        return as_given
    stated_gb = _stated_memory_per_card(with_unit, gpu)
    if not (stated_gb and gpu.memory_gb) or abs(stated_gb / gpu.memory_gb - 1) <= MEMORY_TOLERANCE:
        return Hardware(gpu.name, as_given.count)
    # A version with less memory often has a narrower bus, so it is another card.
    return Hardware(gpu.name, as_given.count, stated_gb) if stated_gb > gpu.memory_gb else as_given


def choose(text: str) -> Hardware:
    """Parses hardware that the user chose, and raises `InputError` unless its figures are known.

    A family's name, such as H100, means the first card of that family in the catalogue.
    """
    named = read(text)
    check_range("The number of cards", named.count, 1, GPUS.high)
    if named.gpu:
        check_range("A GPU's memory in GiB", named.gpu.usable_gib, 1, 1000)
        return named
    if first := _first_of_family(named.card):
        return Hardware(first.name, named.count)
    if _BANDWIDTH.search(text) or _TFLOPS.search(text):
        raise InputError(
            f"{text[:80]!r} needs its memory, bandwidth and 16-bit TFLOPS, each above zero, "
            f"as in {EXAMPLE_DESCRIPTION!r}."
        )
    raise InputError(
        f"{text[:60]!r} is not a GPU that Sizeup knows. Describe it by its figures, as in "
        f"{EXAMPLE_DESCRIPTION!r}. It knows: {', '.join(gpu.name for gpu in gpus())}."
    )


def is_a_family(text: str) -> bool:
    """Tells whether a name, such as H100, could mean any of several cards."""
    named = read(text)
    return named.gpu is None and _first_of_family(named.card) is not None


def _first_of_family(name: str) -> Gpu | None:
    family = re.sub(r"nvidia|80 ?gb|[ _-]", "", name.lower())
    return next((gpu for gpu in gpus() if gpu.name.lower().split()[0] == family), None)


def of(setup: Setup) -> Hardware | None:
    """Returns a set-up's hardware. If its name gives no count, that is the tensor parallel size."""
    if not setup.gpu:
        return None
    named = read(setup.gpu)
    states_count = split(setup.gpu)[0] or "+" in setup.gpu
    return named if states_count else named.with_count(setup.settings.tensor_parallel_size)


def name_of(setup: Setup) -> str | None:
    """Returns the canonical name of a set-up's hardware, or None if it is not stated."""
    cards = of(setup)
    return cards.name if cards else None


def gpu_of(setup: Setup) -> str:
    """Returns the name of a set-up's hardware, or `UNKNOWN_GPU`."""
    return name_of(setup) or UNKNOWN_GPU


def find_gpu(name: str | None) -> Gpu | None:
    """Returns the figures of the named card, or None if it is unknown or the name means several."""
    named = read(name or "")
    return named.gpu if named.count == 1 else None


def gpu_name(name: str | None) -> str | None:
    """Returns the canonical spelling of a name for hardware."""
    return read(name).name if name else name


def _find_in_catalogue(name: str) -> Gpu | None:
    """Returns the catalogue's card that matches the most words of the name.

    A mix of cards, or a virtual slice of one, matches none.
    """
    joined = re.sub(r"(?<=\d)[ _-](?=gb\b)", "", name.lower())
    words = set(re.findall(r"(?:rtx|gtx)(?=a?\d{4})|(?<=\d{4})[a-z]+|\d{4}|[a-z0-9]+", joined))
    if words & {"sxm4", "sxm5", "hbm3"}:
        words.add("sxm")
    # The name must have all of a card's words, and no variant word that the card lacks.
    matches = (gpu for gpu in gpus() if words >= set(gpu.words) >= words & _VARIANT_WORDS)
    if "+" in name or _VIRTUAL_SLICE.search(name):
        return None
    return max(matches, key=lambda gpu: len(gpu.words), default=None)


def _stated_memory_per_card(cards: Hardware, gpu: Gpu) -> float | None:
    """Returns the memory of one card in GB, if the name states any.

    In "2x 3090 (48 GB)" and "2x 3090 48GB total", the stated memory is that of both cards.
    """
    size = _MEMORY.search(cards.card)
    if size is None:
        return None
    share_gb = float(size[1]) / cards.count
    is_total = "total" in cards.card.lower() or ("(" in cards.card and share_gb == gpu.memory_gb)
    return share_gb if is_total else float(size[1])


def _usable_gib(text: str) -> float | None:
    size = _MEMORY.search(text)
    return size and float(size[1]) * (1 if size[2].lower() == "gib" else USABLE_SHARE)


def _parse_description(text: str) -> Gpu | None:
    """Reads a card from its figures, as in `EXAMPLE_DESCRIPTION`. None if any is missing."""
    plain = re.sub(r"(?<=\d),(?=\d{3})", "", text)
    bandwidth, tflops, watts = (pattern.search(plain) for pattern in (_BANDWIDTH, _TFLOPS, _WATTS))
    usable = _usable_gib(plain)
    if not (usable and bandwidth and tflops and float(bandwidth[1]) and float(tflops[1])):
        return None
    gb_s = float(bandwidth[1]) * (1000 if bandwidth[2].lower() == "t" else 1)
    return Gpu(text, (), usable, gb_s, float(tflops[1]), watts and float(watts[1]))
