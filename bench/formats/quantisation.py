"""Reads from a config how a checkpoint is quantised, and the bits per weight of each module."""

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
"""Compute capabilities. Each format needs one of these, by vLLM 0.35's `get_min_capability`."""
MAX_PATTERN_REPEATS = 4

Names = Sequence[str]
"""One module, under each name that a checkpoint may give it."""
Matcher = Callable[[Names], bool]


class Quantisation(NamedTuple):
    """A format for quantised weights."""

    precision: Precision | None
    """None for a format that is not INT4, FP4 or FP8."""
    bits: float | None
    """The bits for each weight, including its share of the scales."""
    capability: float = TURING
    """The lowest compute capability that can run it."""


UNKNOWN = Quantisation(None, None)
FP8 = Quantisation("fp8", BITS["fp8"])
NVFP4 = Quantisation("fp4", BITS["fp4"])
MXFP4 = Quantisation("fp4", MXFP4_BITS, AMPERE)


def scheme_of(config: Config) -> Config:
    """Returns a config's `quantization_config`, which is empty if it has none."""
    key = "quantization_config"
    scheme = part(config, key) or part(part(config, "text_config"), key)
    return scheme | part(scheme, "quantization")  # as hf_quant_config.json nests it


def _method(scheme: Config) -> str:
    return str(scheme.get("quant_method")).lower()


def quantisation_of(config: Config) -> Quantisation | None:
    """Returns the weights' format, or None if they are not quantised.

    For a mixture of formats, it returns the one with the fewest bits.
    """
    scheme = scheme_of(config)
    if not scheme or ("quant_algo" in scheme and not scheme["quant_algo"]):
        return None  # ModelOpt may quantise only the KV cache
    if _method(scheme) == "fp8":
        return FP8
    if _method(scheme) in ("mxfp4", "gpt_oss_mxfp4"):
        return MXFP4
    if by_module := _formats_by_module(scheme):
        formats = {quantisation for quantisation, _ in by_module}
        return UNKNOWN if UNKNOWN in formats else min(formats, key=lambda x: x.bits or 0)
    if "quant_algo" in scheme:
        modelopt = _modelopt(scheme)
        return modelopt._replace(capability=AMPERE) if modelopt == FP8 else modelopt
    return _from_bits_and_group(scheme)


def _modelopt(entry: Config) -> Quantisation:
    algorithm = str(entry.get("quant_algo")).upper()
    if algorithm.startswith("FP8"):
        return FP8
    return NVFP4 if "NVFP4" in algorithm else UNKNOWN


def _from_bits_and_group(entry: Config) -> Quantisation:
    """Returns the format for a stated number of bits and group size.

    AWQ, GPTQ, AutoRound and compressed-tensors describe their weights this way.
    """
    bits = number(entry.get("bits") or entry.get("w_bit") or entry.get("num_bits"))
    group = number(entry.get("group_size") or entry.get("q_group_size"))
    if not bits or bits > PLAIN_BITS:
        return UNKNOWN
    if bits == PLAIN_BITS:
        return Quantisation("16-bit", PLAIN_BITS)
    if entry.get("type") == "float" or "fp" in str(entry.get("data_type")):
        if bits == 4:
            return MXFP4 if group == 32 else NVFP4
        return FP8 if bits == 8 else UNKNOWN
    zero_point = 0 if entry.get("symmetric") else bits
    scales = (16 + zero_point) / group if group else 0
    return Quantisation("int4" if bits == 4 else None, bits + scales)


def _formats_by_module(scheme: Config) -> list[tuple[Quantisation, list[Any]]]:
    """Returns each format that the scheme names, with the modules that it lists for that format."""
    layers, groups = part(scheme, "quantized_layers"), part(scheme, "config_groups")
    named: dict[Quantisation, list[Any]] = {}
    for name in layers:
        named.setdefault(_modelopt(part(layers, name)), []).append(name)
    return list(named.items()) or [
        (_from_bits_and_group(weights), listed(part(groups, name), "targets") or ["Linear"])
        for name in groups
        if (weights := part(part(groups, name), "weights"))
    ]


def module_bits(config: Config) -> Callable[[Names], float]:
    """Returns a function that gives the bits per weight of a layer's module, or of `lm_head`."""
    scheme, quantisation = scheme_of(config), quantisation_of(config)
    default_bits = (quantisation and quantisation.bits) or PLAIN_BITS
    rules = _rules(scheme, default_bits)
    return lambda names: next((bits for matches, bits in rules if matches(names)), PLAIN_BITS)


def _rules(scheme: Config, default_bits: float) -> list[tuple[Matcher, float]]:
    """Returns pairs of a matcher and its bits. The first that matches a module decides its bits.

    A module that none matches is not quantised.
    """
    if _method(scheme) in ("mxfp4", "gpt_oss_mxfp4"):
        return [(_matcher_for(["experts"]), default_bits)]
    keys = ("ignore", "exclude_modules", "ignored_layers", "modules_to_not_convert")
    skipped = [name for key in keys for name in listed(scheme, key)]
    rules = [(_matcher_for(skipped, anywhere=_method(scheme) == "awq"), PLAIN_BITS)]
    for rule, changes in part(scheme, "dynamic").items():  # GPTQ
        changed = _from_bits_and_group(scheme | changes).bits if isinstance(changes, dict) else None
        pattern = "re:" + rule.removeprefix("-:").removeprefix("+:")
        rules.append(
            (_matcher_for([pattern]), PLAIN_BITS if rule[:2] == "-:" else changed or default_bits)
        )
    extra = part(scheme, "extra_config")  # AutoRound
    by_bits: dict[float, list[str]] = {}
    for name in extra:
        bits = _from_bits_and_group(scheme | part(extra, name)).bits or default_bits
        by_bits.setdefault(bits, []).append(f"re:{name}" if re.search(r"[*\\]", name) else name)
    rules += [(_matcher_for(names), bits) for bits, names in by_bits.items()]
    by_module = _formats_by_module(scheme)
    rules += [
        (_matcher_for(names), quantisation.bits or default_bits)
        for quantisation, names in by_module
    ]
    # A checkpoint that lists modules by their class, or not at all, covers every other layer.
    linear_bits = [
        quantisation.bits or default_bits for quantisation, names in by_module if "Linear" in names
    ]
    if by_module and not linear_bits:
        return rules
    rules.append(
        (_matcher_for(["lm_head"]), default_bits if scheme.get("lm_head") is True else PLAIN_BITS)
    )
    return [*rules, (lambda _: True, linear_bits[0] if linear_bits else default_bits)]


def _matcher_for(patterns: Iterable[Any], anywhere: bool = False) -> Matcher:
    """Returns a matcher for the modules that fit any of the patterns.

    A pattern is `re:` and a regular expression, a glob, or whole parts of a dotted name. With
    `anywhere`, a plain pattern may match any substring.
    """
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
    """Compiles a config's pattern, but rejects nested or many repeats, which could hang."""
    repeats = max(len(re.findall(r"[*+{]", choice)) for choice in pattern.split("|"))
    nested = re.search(r"\([^()]*[*+|{][^()]*\)+[*+{]", pattern)
    try:
        if repeats <= MAX_PATTERN_REPEATS and not nested:
            return re.compile(pattern)
    except (re.error, OverflowError, RecursionError):
        pass
    raise NotUnderstoodError(f"its pattern {pattern[:60]!r} is malformed or too intricate")


def kv_bits_of(config: Config) -> int:
    """Returns the bits of each KV cache value. vLLM uses 8 for a checkpoint calibrated for FP8."""
    scheme = scheme_of(config)
    is_fp8 = str(scheme.get("kv_cache_quant_algo")).upper() == "FP8"
    return 8 if is_fp8 or scheme.get("kv_cache_scheme") else 16


def uses_act_order(config: Config) -> bool:
    """Returns whether groups of weights are stored in the order of their activations."""
    scheme = scheme_of(config)
    if _method(scheme).startswith("gptq"):
        rules = part(scheme, "dynamic")
        # A rule changes the settings of some layers, or with "-:" leaves them unquantised.
        changed = [scheme | part(rules, rule) for rule in rules if not rule.startswith("-:")]
        return any(x.get("desc_act") and x.get("group_size") != -1 for x in (scheme, *changed))
    groups = part(scheme, "config_groups")
    orders = (part(part(groups, group), "weights").get("actorder") for group in groups)
    return any(str(order).lower() in ("true", "group", "dynamic") for order in orders)
