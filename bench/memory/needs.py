"""Fills in the engine settings that a catalogue model needs in order to start on a card."""

from msgspec.structs import replace

from bench.core import catalogue, hardware
from bench.core.setups import SETTINGS, EngineSettings, Setup
from bench.memory.fit import GpuMemory, fit_on_own_engine

FEWEST_SEQUENCES = 4


def needed_on(name: str, settings: EngineSettings, card: GpuMemory | None) -> EngineSettings:
    """Returns the settings, with any that the model needs and the user left unset filled in.

    Measurements, memory fits and estimates all use this, so that they agree.
    """
    settings = catalogue.with_needed_settings(name, settings).with_draft_tokens()
    model = catalogue.find_model(name)
    if not (model and model.shape.recurrent and card) or settings.max_num_seqs:
        return settings
    weights = model.text_weight_bytes(settings.precision or next(iter(model.checkpoints)))
    batching = card.batching.under(settings)
    fewest = min(FEWEST_SEQUENCES, batching.tokens)
    minimal = replace(settings, max_num_seqs=fewest, max_model_len=None)
    limit = _sequence_limit(fit_on_own_engine(model.shape, weights, card, minimal).blocks or 0)
    return replace(settings, max_num_seqs=limit) if limit < batching.sequences else settings


def _sequence_limit(blocks: int) -> int:
    """Returns a safe limit on a hybrid model's sequences, as a power of two.

    vLLM refuses to start one with more sequences than its cache has blocks. A request takes at
    least four blocks, so a limit between a quarter and a half of them leaves room for error and
    holds no request back.
    """
    half = max(FEWEST_SEQUENCES, blocks // 2)
    return 1 << (half.bit_length() - 1)


def chosen_settings(name: str, setup: Setup) -> EngineSettings:
    """Returns the settings that the user chose: a run's, without those that Sizeup fills in."""
    settings, cards = setup.settings, hardware.of(setup)
    if setup.endpoint or not (_has_needs(name) or settings.spec_tokens):
        return settings
    card = GpuMemory(cards.card_name, cards.usable_gib) if cards and cards.usable_gib else None
    bare = replace(settings, max_num_seqs=None, language_model_only=False, spec_tokens=None)
    needed = needed_on(name, bare, card)
    filled_in = (
        setting for setting in SETTINGS if setting.value(settings) == setting.value(needed)
    )
    return replace(settings, **{setting.name: setting.value(bare) for setting in filled_in})


def _has_needs(name: str) -> bool:
    model = catalogue.find_model(name)
    return bool(model and (model.settings != EngineSettings() or model.shape.recurrent))
