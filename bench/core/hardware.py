"""Hardware: a card, its memory, and how many of them make one server. Read from how it is spelt."""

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
NAMES_KEPT = 4096
USABLE_SHARE = 0.92
"""Of the GB on a described card's box. It is the least of the catalogue's, which ECC takes."""
SAME_MEMORY = 0.1
"""Drivers and clouds call a 48 GB card 45 or 46 GB."""
DESCRIBED = "My card (24 GB, 900 GB/s, 80 TFLOPS, 300 W)"

_COUNTS = {"dual": 2, "two": 2, "three": 3, "quad": 4, "four": 4, "eight": 8}
_COUNT_FIRST = re.compile(r"(?P<count>[1-9]\d{0,2})[\s_-]*[xX×*][\s_-]*(?P<name>[^\W_].+)")
_COUNT_IN_WORDS = re.compile(rf"(?P<count>{'|'.join(_COUNTS)}|[1-8]) +(?P<name>(?!gi?b).+)", re.I)
_COUNT_LAST = re.compile(
    r"(?P<name>.+?)(?:[\s_(-]+[xX×*]|[x×*])\s*(?P<count>[1-9]\d?)\)?(?<!(?i:pcie x16))"
    r"(?P<memory>[\s,(]+\d+ ?(?i:gb)[\w )]*)?"
)
_COUNT_AFTER = re.compile(r"(?P<name>.+?)[\s_(-]+(?P<count>[1-9]\d?) ?[xX×]\)?")
_BARE_MEMORY = re.compile(r"(?<=[ _-])(\d{2,3})(?:g\b|$)", re.I)
"""As in 4090 48G, and 4090 48."""
_NUMBER = r"(?<![\d.])(\d{1,6}(?:\.\d+)?) ?"
_MEMORY = re.compile(_NUMBER + r"(gi?b)(?![a-z/])", re.I)
_BANDWIDTH = re.compile(_NUMBER + r"([gt])b/s", re.I)
_TFLOPS = re.compile(_NUMBER + r"tflops?", re.I)
_WATTS = re.compile(_NUMBER + r"w\b", re.I)
_SLICE = re.compile(r"-\d{1,2}[QCAB]\b")
"""A virtual machine's share of a card, such as A40-12Q."""
_OTHER_CARD = {"ti", "super", "laptop", "mobile", "d", "nvl", "mig", "max"}
"""A name with one of these is a different card from the name without."""


class Gpu(Struct, frozen=True):
    name: str
    words: tuple[str, ...]
    usable_gib: float
    bandwidth_gb_s: float
    fp16_tflops: float
    tdp_w: float | None = None
    memory_gb: float | None = None
    """As on the box."""
    capability: float | None = None
    """CUDA's compute capability, which decides the formats that the card runs."""


class Hardware(Struct, frozen=True):
    card: str
    """The catalogue's name for it, or else the text given."""
    count: int = 1
    memory_gb: float | None = None
    """Of each card, where it is more than that card's usual."""

    @property
    def card_name(self) -> str:
        return f"{self.card} {self.memory_gb:g}GB" if self.memory_gb else self.card

    @property
    def name(self) -> str:
        """One spelling for all runs, so that a price can belong to it. `read` reads it back."""
        return f"{self.count} × {self.card_name}" if self.count > 1 else self.card_name

    @property
    def gpu(self) -> Gpu | None:
        """One card's figures, from the catalogue or from its description."""
        usual = next((gpu for gpu in gpus() if gpu.name == self.card), None)
        if not (usual and usual.memory_gb and self.memory_gb):
            return usual or _described(self.card)
        usable = usual.usable_gib * self.memory_gb / usual.memory_gb
        return replace(usual, name=self.card_name, usable_gib=usable, memory_gb=self.memory_gb)

    @property
    def usable_gib(self) -> float | None:
        """Of each card."""
        gpu = self.gpu
        return gpu.usable_gib if gpu else _usable_gib(self.card)

    @property
    def rated_watts(self) -> float | None:
        """Of all the cards."""
        gpu = self.gpu
        return gpu.tdp_w * self.count if gpu and gpu.tdp_w else None

    def with_count(self, count: int) -> "Hardware":
        return replace(self, count=count)


@cache
def gpus() -> tuple[Gpu, ...]:
    listed = tomllib.loads((DATA / "gpus.toml").read_text(encoding="utf-8"))
    return msgspec.convert(listed["gpu"], tuple[Gpu, ...])


@lru_cache(NAMES_KEPT)
def split(text: str | None) -> tuple[int | None, str | None]:
    """The count, if it has one, and the card: "4xL40S" and "L40S x 4" are four of "L40S"."""
    patterns = (_COUNT_FIRST, _COUNT_IN_WORDS, _COUNT_LAST, _COUNT_AFTER)
    found = next(filter(None, (x.fullmatch((text or "").strip()) for x in patterns)), None)
    if found is None:
        return None, text
    name = re.sub(r"(?<=\d{4})'?s\b", "", found["name"]) + (found.groupdict().get("memory") or "")
    return _COUNTS.get(found["count"].lower()) or int(found["count"]), name


def spelt(text: str | None, cards: int | None) -> str | None:
    """The text's own card, with a count. A count in the text itself wins over `cards`."""
    own, name = split(text)
    count = own or cards or 1
    return f"{count} × {name}" if name and count > 1 else text


@lru_cache(NAMES_KEPT)
def read(text: str) -> Hardware:
    """However a driver, a file or a person spells it. An unknown card keeps its text."""
    count, name = split(text)
    as_given = Hardware((name or "").strip(), count or 1)
    in_full = replace(as_given, card=_BARE_MEMORY.sub(r"\1GB", as_given.card))
    gpu = None if _described(as_given.card) else _listed(in_full.card)
    if gpu is None:
        return as_given
    stated = _memory_of_each(in_full, gpu)
    if not (stated and gpu.memory_gb) or abs(stated / gpu.memory_gb - 1) <= SAME_MEMORY:
        return Hardware(gpu.name, as_given.count)
    # A version with less memory often has a narrower bus, so it is another card.
    return Hardware(gpu.name, as_given.count, stated) if stated > gpu.memory_gb else as_given


def choose(text: str) -> Hardware:
    """Hardware whose figures are known. A family's name, such as H100, is its first card."""
    found = read(text)
    check_range("The number of cards", found.count, 1, GPUS.high)
    if found.gpu:
        check_range("A GPU's memory in GiB", found.gpu.usable_gib, 1, 1000)
        return found
    if first := _first_of_family(found.card):
        return Hardware(first.name, found.count)
    if _BANDWIDTH.search(text) or _TFLOPS.search(text):
        raise InputError(
            f"{text[:80]!r} needs its memory, bandwidth and 16-bit TFLOPS, each above zero, "
            f"as in {DESCRIBED!r}."
        )
    raise InputError(
        f"{text[:60]!r} is not a GPU that Sizeup knows. Describe it by its figures, as in "
        f"{DESCRIBED!r}. It knows: {', '.join(gpu.name for gpu in gpus())}."
    )


def is_a_family(text: str) -> bool:
    """Tells whether a name, such as H100, could mean any of several cards."""
    named = read(text)
    return named.gpu is None and _first_of_family(named.card) is not None


def _first_of_family(name: str) -> Gpu | None:
    family = re.sub(r"nvidia|80 ?gb|[ _-]", "", name.lower())
    return next((gpu for gpu in gpus() if gpu.name.lower().split()[0] == family), None)


def of(setup: Setup) -> Hardware | None:
    if not setup.gpu:
        return None
    found = read(setup.gpu)
    counted = split(setup.gpu)[0] or "+" in setup.gpu
    return found if counted else found.with_count(setup.settings.tensor_parallel_size)


def name_of(setup: Setup) -> str | None:
    found = of(setup)
    return found.name if found else None


def gpu_of(setup: Setup) -> str:
    """Returns the name of a set-up's hardware, or `UNKNOWN_GPU`."""
    return name_of(setup) or UNKNOWN_GPU


def find_gpu(name: str | None) -> Gpu | None:
    """One card, however a driver or a publication spells it."""
    found = read(name or "")
    return found.gpu if found.count == 1 else None


def gpu_name(name: str | None) -> str | None:
    return read(name).name if name else name


def _listed(name: str) -> Gpu | None:
    """The card that most of the name's words are about."""
    joined = re.sub(r"(?<=\d)[ _-](?=gb\b)", "", name.lower())
    words = set(re.findall(r"(?:rtx|gtx)(?=a?\d{4})|(?<=\d{4})[a-z]+|\d{4}|[a-z0-9]+", joined))
    words |= {"sxm"} if words & {"sxm4", "sxm5", "hbm3"} else set()
    alike = (x for x in gpus() if words >= set(x.words) >= words & _OTHER_CARD)
    if "+" in name or _SLICE.search(name):
        return None
    return max(alike, key=lambda x: len(x.words), default=None)


def _memory_of_each(given: Hardware, gpu: Gpu) -> float | None:
    """In "2x 3090 (48 GB)" and "2x 3090 48GB total", the memory is that of both."""
    size = _MEMORY.search(given.card)
    if size is None:
        return None
    each = float(size[1]) / given.count
    is_total = "total" in given.card.lower() or ("(" in given.card and each == gpu.memory_gb)
    return each if is_total else float(size[1])


def _usable_gib(text: str) -> float | None:
    size = _MEMORY.search(text)
    return size and float(size[1]) * (1 if size[2].lower() == "gib" else USABLE_SHARE)


def _described(text: str) -> Gpu | None:
    plain = re.sub(r"(?<=\d),(?=\d{3})", "", text)
    bandwidth, tflops, watts = (x.search(plain) for x in (_BANDWIDTH, _TFLOPS, _WATTS))
    usable = _usable_gib(plain)
    if not (usable and bandwidth and tflops and float(bandwidth[1]) and float(tflops[1])):
        return None
    gb_s = float(bandwidth[1]) * (1000 if bandwidth[2].lower() == "t" else 1)
    return Gpu(text, (), usable, gb_s, float(tflops[1]), watts and float(watts[1]))
