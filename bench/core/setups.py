"""Describes what a run ran on: its engine settings, model files, engine and hardware.

To add an engine setting, give it a `Setting`, a place in `ADVANCED_SETTINGS`, and a field in both
`EngineSettings` and `EngineOptions`. Then run `scripts/write-keywords`, and describe it in
docs/command-line.md. It is then an option of the commands, Python and the pages, is passed to vLLM,
and tells runs apart.

Three things do not follow by themselves. If `--engine-arg` allows the flag, remove it in
`measure/engine_args.py`. If it changes memory or speed, model it in `memory/` and `predict/`.
Estimates refuse it until it is listed in `predict/simulable.py`. If other tools' result files state
it, read it in `formats/results/stated_setup.py`.
"""

import re
from typing import Annotated, Any, Literal, NamedTuple, get_args

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from bench.core.errors import InputError, check_range
from bench.core.options import Option, Options, flag, for_each_model

Precision = Literal["int4", "fp4", "fp8", "16-bit"]
FP8_CACHE, INT8_CACHE, PLAIN_CACHE = "fp8", "int8_per_token_head", "16-bit"
NO_PARSER = "none"
DRAFT_TOKENS = {"ngram": 4, "ngram_gpu": 4, "mtp": 1}
"""The tokens drafted by each method of speculative decoding, as vLLM has no default."""


class Setting(NamedTuple):
    """Describes one field of `EngineSettings`, for options, forms, vLLM's flags and comparisons."""

    name: str
    label: str
    help: str
    kind: type
    low: float = 0
    high: float = 0
    """With `low`, the range of a number."""
    choices: tuple[str, ...] = ()
    default: int | tuple[()] | None = None
    automatic: bool = False
    """Sizeup picks it where the user does not, so an unset one matches any."""
    tag: str = "{}"
    """The pattern for its value in a candidate's name, where two runs of one model differ in it."""
    of_request: bool = False
    """It goes with each request, so it holds for an endpoint, and is no flag of vLLM's."""
    unset: str | None = "default"
    """The word for its tag if it is not set. None gives no tag, as its value is then unknown."""

    @property
    def flag(self) -> str:
        return flag(self.name)

    @property
    def option(self) -> Option:
        """Returns its declaration as an option of the commands and of Python."""
        choices = f" {', '.join(self.choices)}." if self.choices else ""
        python_types = (bool,) if self.choices == ("on", "off") else ()
        return Option(self.help + choices, per_model=True, python_types=python_types)

    def value(self, settings: "EngineSettings") -> Any:
        return getattr(settings, self.name)

    def check(self, value: Any) -> None:
        """Raises `InputError` unless the value is one that this setting can take, or None."""
        if self.kind is bool:
            return
        if self.kind is not str:
            check_range(self.label, value, self.low, self.high)
        elif not self.choices:
            if value is not None and not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", value):
                raise InputError(f"{self.label} is a name such as qwen3, not {value[:60]!r}.")
        elif value not in (None, *self.choices):
            allowed = f"{', '.join(self.choices[:-1])} or {self.choices[-1]}"
            raise InputError(f"{self.label} is {allowed}, not {value!r}.")

    def trait(self, settings: "EngineSettings") -> str | None:
        """Returns its tag for these settings, such as "context 8192", or None if it has none."""
        value = self.value(settings)
        if self.kind is bool:
            return self.tag if value else None
        if value == self.default and not value:
            return self.tag.format(self.unset) if self.unset else None
        pattern = self.tag.removesuffix("s") if value == 1 else self.tag  # "1 GPU", "2 GPUs"
        return pattern.format(shown(value))


def shown(value: Any) -> str:
    """Returns a setting's value as a sentence or a form shows it."""
    if isinstance(value, tuple):
        return " ".join(value)
    if value == INT8_CACHE:
        return "INT8"
    return str(value).upper() if value in ("int4", "fp4", "fp8") else str(value)


PRECISION = Setting(
    "precision",
    "Precision",
    "Bits for each weight. INT4 takes the least memory, and can cost some quality.",
    str,
    choices=get_args(Precision),
    unset=None,
)
CONTEXT = Setting(
    "max_model_len",
    "Context length",
    "The longest prompt and answer together, in tokens.",
    int,
    16,
    10_000_000,
    automatic=True,
    tag="context {}",
    unset=None,
)
MEMORY_SHARE = Setting(
    "gpu_memory_utilization",
    "GPU memory share",
    "The part of the card's memory that vLLM may take.",
    float,
    0.05,
    1,
    automatic=True,
    tag="share {}",
    unset=None,
)
SEQUENCES = Setting(
    "max_num_seqs",
    "Maximum sequences",
    "The most requests that are worked on at once.",
    int,
    1,
    65_536,
    tag="{} sequences",
)
GPUS = Setting(
    "tensor_parallel_size",
    "Tensor parallelism",
    "How many GPUs one server spans.",
    int,
    1,
    64,
    default=1,
    tag="{} GPUs",
)
THINKING = Setting(
    "thinking",
    "Thinking",
    "Whether the model reasons before it answers, which is paid for as output. Unset, it is off "
    "for a model that is known to have the switch.",
    str,
    choices=("on", "off"),
    tag="thinking {}",
    of_request=True,
    unset="unset",
)
THINKING_TOKENS = Setting(
    "thinking_tokens",
    "Thinking tokens",
    "How long a model that thinks does so, added to each answer whose length Sizeup sets.",
    int,
    0,
    100_000,
    tag="thinking tokens {}",
    of_request=True,
    unset="unset",
)
TEXT_ONLY = Setting(
    "language_model_only",
    "Text only",
    "Leave out a model's image and audio encoders, which frees their memory.",
    bool,
    default=False,
    tag="text only",
)
BATCHED_TOKENS = Setting(
    "max_num_batched_tokens",
    "Batched tokens",
    "The most tokens in one pass. More reads prompts sooner, and holds up answers under way.",
    int,
    1,
    10_000_000,
    tag="{} batched tokens",
)
KV_CACHE = Setting(
    "kv_cache_dtype",
    "KV cache type",
    "In 8 bits it holds twice the tokens, and can change answers. Unset is the checkpoint's own.",
    str,
    choices=(PLAIN_CACHE, FP8_CACHE, INT8_CACHE),
    tag="{} KV cache",
)
PREFIX_CACHING = Setting(
    "prefix_caching",
    "Prefix caching",
    "Reuse the work on a start that prompts share. vLLM does so for most models.",
    str,
    choices=("on", "off"),
    tag="prefix caching {}",
)
SPEC_METHOD = Setting(
    "spec_method",
    "Speculative decoding",
    "Draft tokens ahead, from the prompt (ngram) or with the model's own extra layers (mtp).",
    str,
    choices=tuple(DRAFT_TOKENS),
    tag="{} speculation",
    unset="no",
)
SPEC_TOKENS = Setting(
    "spec_tokens",
    "Speculative tokens",
    "How many tokens are drafted at a time: unless set, 4 from the prompt or 1 with mtp.",
    int,
    1,
    64,
    tag="{} draft tokens",
)
REASONING_PARSER = Setting(
    "reasoning_parser",
    "Reasoning parser",
    "Separates thinking from the answer: qwen3, for example, or none. The default is the model's.",
    str,
    tag="{} reasoning parser",
)
ENGINE_ARGS = Setting(
    "engine_args",
    "Engine arguments",
    "Another of vLLM's flags, for every model; may be repeated.",
    tuple,
    default=(),
    unset="no engine arguments",
)
ADVANCED_SETTINGS = (
    BATCHED_TOKENS,
    KV_CACHE,
    PREFIX_CACHING,
    SPEC_METHOD,
    SPEC_TOKENS,
    REASONING_PARSER,
)
"""The settings that few users change."""
SETTINGS = (
    *(PRECISION, CONTEXT, MEMORY_SHARE, SEQUENCES, GPUS, TEXT_ONLY, THINKING, THINKING_TOKENS),
    *ADVANCED_SETTINGS,
)
"""The settings that an option, a form or an address may set."""
RECORDED_SETTINGS = (*SETTINGS, ENGINE_ARGS)
"""The settings that tell two set-ups apart."""
SERVER_SETTINGS = tuple(setting for setting in SETTINGS if not setting.of_request)
"""The settings that the engine is started with."""


class EngineSettings(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How one model is served. None leaves the choice to Sizeup, or else to vLLM."""

    precision: Precision | None = None
    max_model_len: int | None = None
    gpu_memory_utilization: float | None = None
    max_num_seqs: int | None = None
    tensor_parallel_size: int = 1
    trust_remote_code: bool = False
    thinking: Literal["on", "off"] | None = None
    """None sends no switch. `thinking.with_default` turns it off for a new job."""
    thinking_tokens: int | None = None
    language_model_only: bool = False
    max_num_batched_tokens: int | None = None
    kv_cache_dtype: str | None = None
    prefix_caching: Literal["on", "off"] | None = None
    spec_method: str | None = None
    spec_tokens: int | None = None
    reasoning_parser: str | None = None
    engine_args: tuple[str, ...] = ()
    """Any other of vLLM's flags, each as --flag or --flag=value."""

    def __post_init__(self) -> None:
        if self.kv_cache_dtype == "auto":
            force_setattr(self, "kv_cache_dtype", None)
        for setting in SETTINGS:
            setting.check(setting.value(self))
        tokens, sequences = self.max_num_batched_tokens, self.max_num_seqs
        if tokens and sequences and tokens < sequences:
            raise InputError(
                f"{sequences:,} sequences need a token each in every pass, and {tokens:,} batched "
                f"tokens are too few. Allow more batched tokens, or fewer sequences."
            )
        if self.spec_tokens and not self.spec_method:
            raise InputError(
                "Speculative tokens need a method of speculative decoding, such as ngram."
            )

    def kv_bits(self, checkpoints_own: int = 16) -> int:
        """Returns the bits for each value in the KV cache: by default, the checkpoint's own."""
        if self.kv_cache_dtype is None:
            return checkpoints_own
        return 16 if self.kv_cache_dtype == PLAIN_CACHE else 8

    def changing_answers(self) -> tuple[str, ...]:
        """Returns the flags that can change answers, apart from precision and thinking.

        Batching and speculative decoding cannot, so they are left out.
        """
        chosen = (setting for setting in (KV_CACHE, REASONING_PARSER) if setting.value(self))
        flags = (f"{setting.flag}={setting.value(self)}" for setting in chosen)
        return (*flags, *self.engine_args)

    def with_draft_tokens(self) -> "EngineSettings":
        """Fills in the usual number of draft tokens, if speculative decoding lacks one."""
        if self.spec_method and not self.spec_tokens:
            return replace(self, spec_tokens=DRAFT_TOKENS[self.spec_method])
        return self

    def of_requests(self) -> "EngineSettings":
        """Keeps only the settings that go with each request, and so hold for an endpoint."""
        return EngineSettings(thinking=self.thinking, thinking_tokens=self.thinking_tokens)


class EngineOptions(Options, frozen=True, kw_only=True):
    """`SETTINGS` as a user gives them: each not at all, once for all models, or once for each."""

    precision: Annotated[tuple[str, ...], PRECISION.option] = ()
    max_model_len: Annotated[tuple[int, ...], CONTEXT.option] = ()
    gpu_memory_utilization: Annotated[tuple[float, ...], MEMORY_SHARE.option] = ()
    max_num_seqs: Annotated[tuple[int, ...], SEQUENCES.option] = ()
    tensor_parallel_size: Annotated[tuple[int, ...], GPUS.option] = ()
    language_model_only: Annotated[tuple[bool, ...], TEXT_ONLY.option] = ()
    thinking: Annotated[tuple[str, ...], THINKING.option] = ()
    thinking_tokens: Annotated[tuple[int, ...], THINKING_TOKENS.option] = ()
    max_num_batched_tokens: Annotated[tuple[int, ...], BATCHED_TOKENS.option] = ()
    kv_cache_dtype: Annotated[tuple[str, ...], KV_CACHE.option] = ()
    prefix_caching: Annotated[tuple[str, ...], PREFIX_CACHING.option] = ()
    spec_method: Annotated[tuple[str, ...], SPEC_METHOD.option] = ()
    spec_tokens: Annotated[tuple[int, ...], SPEC_TOKENS.option] = ()
    reasoning_parser: Annotated[tuple[str, ...], REASONING_PARSER.option] = ()

    @classmethod
    def giving(cls, settings: EngineSettings) -> "EngineOptions":
        """Returns the options that give these settings, without those at their default."""
        changed = (setting for setting in SETTINGS if setting.value(settings) != setting.default)
        return cls.from_values(**{setting.name: setting.value(settings) for setting in changed})

    def for_each_model(self, models: int) -> list[EngineSettings]:
        """Returns each model's own settings, checked."""
        columns = {
            name: for_each_model(name, values, models) for name, values in self.chosen().items()
        }
        rows: list[dict[str, Any]] = [
            {name: values[model] for name, values in columns.items()} for model in range(models)
        ]
        return [EngineSettings(**row) for row in rows]

    def for_one_model(self) -> EngineSettings:
        return self.for_each_model(1)[0]


class Setup(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The model files, engine and hardware that a run was made with. None is unknown."""

    checkpoint: str | None = None
    revision: str | None = None
    settings: EngineSettings = EngineSettings()
    variant: str | None = None
    """What another tool's file calls this set-up, such as a kind of quantisation."""
    engine: str | None = None
    engine_version: str | None = None
    command: tuple[str, ...] = ()
    endpoint: str | None = None
    served_name: str | None = None
    """What the endpoint calls the model."""
    gpu: str | None = None
    host: str | None = None
    """The machine's name in a Ray cluster. It never decides a match."""
    driver: str | None = None
    environment: tuple[str, ...] | None = None
    """The engine's variables that matter to speed, each as NAME=value."""
    cuda_home: str | None = None
    """The CUDA toolkit that the engine built its kernels with. It never decides a match."""
    workload_context: int | None = None
    """The workload's usual context, where a task or a long chat template needed a larger one."""
    kv_cache_tokens: int | None = None
    """The KV cache's size, as the engine logged it. It is an outcome, so never decides a match."""
    kv_block_tokens: int | None = None
    """The size of the cache's blocks, in which a prefix is reused."""
    other_memory_gib: float | None = None
    """GPU memory that other programs held as the engine started. It is an outcome too."""
