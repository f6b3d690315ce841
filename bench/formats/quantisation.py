"""How a checkpoint is quantised: its format, and the bits that each of its modules takes."""

import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import translate
from typing import Any, NamedTuple

from bench.core.model_shape import BITS
from bench.core.setups import Precision
from bench.formats.config_values import Config, NotUnderstoodError, listed, number, part

PLAIN_BITS = 16.0
MXFP4_BITS = 4 + 8 / 32
TURING, AMPERE = 7.5, 8.0
"""Compute capabilities. vLLM 0.35 asks one or the other of each format, in `get_min_capability`."""
MOST_REPEATS = 4

Names = Sequence[str]
"""One module, under each name that a checkpoint may give it."""
Matcher = Callable[[Names], bool]


class Quantisation(NamedTuple):
    precision: Precision | None
    """None for a format that is not INT4, FP4 or FP8."""
    bits: float | None
    """For each weight, with its share of the scales."""
    capability: float = TURING
    """The least that a card needs to run it."""


UNKNOWN = Quantisation(None, None)
FP8 = Quantisation("fp8", BITS["fp8"])
NVFP4 = Quantisation("fp4", BITS["fp4"])
MXFP4 = Quantisation("fp4", MXFP4_BITS, AMPERE)


def scheme_of(config: Config) -> Config:
    key = "quantization_config"
    scheme = part(config, key) or part(part(config, "text_config"), key)
    return scheme | part(scheme, "quantization")  # as hf_quant_config.json nests it


def _method(scheme: Config) -> str:
    return str(scheme.get("quant_method")).lower()


def quantisation_of(config: Config) -> Quantisation | None:
    """None for weights that are not quantised. Of a mixture of formats, the narrowest."""
    scheme = scheme_of(config)
    if not scheme or ("quant_algo" in scheme and not scheme["quant_algo"]):
        return None  # ModelOpt may quantise only the KV cache
    if _method(scheme) == "fp8":
        return FP8
    if _method(scheme) in ("mxfp4", "gpt_oss_mxfp4"):
        return MXFP4
    if by_module := _formats_by_module(scheme):
        formats = {found for found, _ in by_module}
        return UNKNOWN if UNKNOWN in formats else min(formats, key=lambda x: x.bits or 0)
    if "quant_algo" in scheme:
        found = _modelopt(scheme)
        return found._replace(capability=AMPERE) if found == FP8 else found
    return _numeric(scheme)


def _modelopt(entry: Config) -> Quantisation:
    algorithm = str(entry.get("quant_algo")).upper()
    return FP8 if algorithm.startswith("FP8") else NVFP4 if "NVFP4" in algorithm else UNKNOWN


def _numeric(entry: Config) -> Quantisation:
    """From a stated width and group size, as AWQ, GPTQ, AutoRound and compressed-tensors give."""
    bits = number(entry.get("bits") or entry.get("w_bit") or entry.get("num_bits"))
    group = number(entry.get("group_size") or entry.get("q_group_size"))
    if not bits or bits > PLAIN_BITS:
        return UNKNOWN
    if bits == PLAIN_BITS:
        return Quantisation("16-bit", PLAIN_BITS)
    if entry.get("type") == "float" or "fp" in str(entry.get("data_type")):
        return FP8 if bits == 8 else (MXFP4 if group == 32 else NVFP4) if bits == 4 else UNKNOWN
    zero_point = 0 if entry.get("symmetric") else bits
    scales = (16 + zero_point) / group if group else 0
    return Quantisation("int4" if bits == 4 else None, bits + scales)


def _formats_by_module(scheme: Config) -> list[tuple[Quantisation, list[Any]]]:
    """Each format, with the modules that are listed for it."""
    layers, groups = part(scheme, "quantized_layers"), part(scheme, "config_groups")
    named: dict[Quantisation, list[Any]] = {}
    for name in layers:
        named.setdefault(_modelopt(part(layers, name)), []).append(name)
    return list(named.items()) or [
        (_numeric(weights), listed(part(groups, name), "targets") or ["Linear"])
        for name in groups
        if (weights := part(part(groups, name), "weights"))
    ]


def module_bits(config: Config) -> Callable[[Names], float]:
    """The bits for each weight of a module of the layers, or of `lm_head`."""
    scheme, whole = scheme_of(config), quantisation_of(config)
    usual = (whole and whole.bits) or PLAIN_BITS
    rules = _rules(scheme, usual)
    return lambda names: next((bits for matches, bits in rules if matches(names)), PLAIN_BITS)


def _rules(scheme: Config, usual: float) -> list[tuple[Matcher, float]]:
    """The first that matches a module decides it. A module that none matches is left alone."""
    if _method(scheme) in ("mxfp4", "gpt_oss_mxfp4"):
        return [(_any_of(["experts"]), usual)]
    keys = ("ignore", "exclude_modules", "ignored_layers", "modules_to_not_convert")
    skipped = [name for key in keys for name in listed(scheme, key)]
    rules = [(_any_of(skipped, anywhere=_method(scheme) == "awq"), PLAIN_BITS)]
    for rule, changes in part(scheme, "dynamic").items():  # GPTQ
        changed = _numeric(scheme | changes).bits if isinstance(changes, dict) else None
        pattern = "re:" + rule.removeprefix("-:").removeprefix("+:")
        rules.append((_any_of([pattern]), PLAIN_BITS if rule[:2] == "-:" else changed or usual))
    extra, by_bits = part(scheme, "extra_config"), dict[float, list[str]]()  # AutoRound
    for name in extra:
        bits = _numeric(scheme | part(extra, name)).bits or usual
        by_bits.setdefault(bits, []).append(f"re:{name}" if re.search(r"[*\\]", name) else name)
    rules += [(_any_of(names), bits) for bits, names in by_bits.items()]
    by_module = _formats_by_module(scheme)
    rules += [(_any_of(names), found.bits or usual) for found, names in by_module]
    # A checkpoint that lists modules by their class, or not at all, covers every other layer.
    rest = [found.bits or usual for found, names in by_module if "Linear" in names]
    if by_module and not rest:
        return rules
    rules.append((_any_of(["lm_head"]), usual if scheme.get("lm_head") is True else PLAIN_BITS))
    return [*rules, (lambda _: True, rest[0] if rest else usual)]


def _any_of(patterns: Iterable[Any], anywhere: bool = False) -> Matcher:
    """A pattern is `re:` and a regular expression, a glob, or whole parts of a dotted name."""
    plain, expressions = set(), []
    for pattern in map(str, patterns):
        if pattern.startswith("re:"):
            expressions.append(_compiled(pattern[3:]))
        elif "*" in pattern:
            expressions.append(re.compile(translate(pattern)))
        else:
            plain.add(pattern if anywhere else f".{pattern.strip('.')}.")

    def matches(names: Names) -> bool:
        dotted = " ".join(f".{name}." for name in names)
        return any(text in dotted for text in plain) or any(
            expression.match(name) for expression in expressions for name in names
        )

    return matches


def _compiled(pattern: str) -> re.Pattern[str]:
    """Nested or piled-up repeats could take for ever to match."""
    repeats = max(len(re.findall(r"[*+{]", choice)) for choice in pattern.split("|"))
    nested = re.search(r"\([^()]*[*+|{][^()]*\)+[*+{]", pattern)
    try:
        if repeats <= MOST_REPEATS and not nested:
            return re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        pass
    raise NotUnderstoodError(f"its pattern {pattern[:60]!r} is malformed or too intricate")


def kv_bits_of(config: Config) -> int:
    """vLLM keeps the KV cache in FP8 for a checkpoint that was calibrated for it."""
    scheme = scheme_of(config)
    is_fp8 = str(scheme.get("kv_cache_quant_algo")).upper() == "FP8"
    return 8 if is_fp8 or scheme.get("kv_cache_scheme") else 16


def uses_act_order(config: Config) -> bool:
    """Whether groups of weights are stored in the order of their activations."""
    scheme = scheme_of(config)
    if _method(scheme).startswith("gptq"):
        rules = part(scheme, "dynamic")
        # A rule changes the settings of some layers, or with "-:" leaves them unquantised.
        changed = [scheme | part(rules, rule) for rule in rules if not rule.startswith("-:")]
        return any(x.get("desc_act") and x.get("group_size") != -1 for x in (scheme, *changed))
    groups = part(scheme, "config_groups")
    orders = (part(part(groups, group), "weights").get("actorder") for group in groups)
    return any(str(order).lower() in ("true", "group", "dynamic") for order in orders)
