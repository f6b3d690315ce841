"""Changes a calibrated server to other batch limits or another KV cache, keeping its timings."""

import dataclasses
import math

from msgspec.structs import replace

from bench import wording
from bench.core import hardware
from bench.core.errors import InputError, TooBigError
from bench.core.run import Run
from bench.core.setups import CONTEXT, MEMORY_SHARE, TEXT_ONLY, EngineSettings, Setting
from bench.memory.fit import GpuMemory
from bench.memory.remedies import remedies, would_fit
from bench.predict.basis import Basis
from bench.predict.limits import default_batching, kv_tokens_by_fit, layout_of_run, subject_of
from bench.predict.saturation import saturation
from bench.predict.simulable import OF_THE_SCHEDULER
from bench.predict.simulator import Requests, SimulatedServer
from bench.stats.predicted_band import UNSEEN_LOAD


def server_under(
    run: Run, calibrated: SimulatedServer, settings: EngineSettings
) -> SimulatedServer | None:
    """Returns the run's calibrated server under other settings, or None if it would not fit.

    Its KV cache grows or shrinks in the ratio that the memory fit gives.
    """
    own = run.setup.settings
    other = replace(run, setup=replace(run.setup, settings=settings))
    subject, other_subject = subject_of(run), subject_of(other)
    narrowing = own.kv_bits() / settings.kv_bits()
    if subject and other_subject:  # a checkpoint may have an 8-bit cache of its own
        narrowing = subject.kv_bits / other_subject.kv_bits
    fitted, wanted = kv_tokens_by_fit(run), kv_tokens_by_fit(other)
    if fitted and not wanted:
        return None
    room = calibrated.kv_tokens
    if room:
        room = round(room * (wanted / fitted if wanted and fitted else narrowing))
    # Where the run states no limits, calibration has found them.
    states_limits = own.max_num_seqs or own.max_num_batched_tokens
    batching = default_batching(run.setup) if states_limits else calibrated.batching
    return calibrated._replace(
        timing=calibrated.timing._replace(
            context_token_s=calibrated.timing.context_token_s / narrowing,
            mixed_context_token_s=calibrated.timing.mixed_context_token_s if narrowing <= 1 else 0,
        ),
        batching=batching.under(settings),
        kv_tokens=room,
        layout=layout_of_run(other, calibrated.layout.variety),
        caches_prefixes=settings.prefix_caching != "off",
    )


def basis_under(run: Run, calibrated: Basis, settings: EngineSettings) -> Basis:
    """Returns a run's calibrated basis under settings that need no new timings.

    A context length that is not set leaves the requests as long as the model allows. Raises
    `InputError` if the server would not start, or if the size of its cache cannot be told.
    """
    own, context = run.setup.settings, settings.max_model_len
    settings = replace(settings, max_model_len=context or own.max_model_len)
    changed = [each for each in OF_THE_SCHEDULER if each.value(settings) != each.value(own)]
    setup = replace(calibrated.setup, settings=settings)
    basis = dataclasses.replace(calibrated, setup=setup, context=context or calibrated.context)
    if not changed:
        return basis
    if setting := change_of_unknown_effect(run, settings):
        raise InputError(
            f"{setting.label} cannot be simulated for run {run.id}, because Sizeup cannot work "
            "out how that server divides its memory. Benchmark it instead."
        )
    _check_it_starts(run, settings)
    server = server_under(run, calibrated.server, settings)
    if server is None:
        raise TooBigError(_does_not_fit(run))
    if changed == [CONTEXT]:
        return dataclasses.replace(basis, server=server)

    def error(asked: Requests) -> float:
        """Widens the band for any load beyond what the run's own server could carry."""
        try:
            gain = saturation(server, asked)[0] / saturation(calibrated.server, asked)[0]
        except InputError:  # the run's own cache could not hold such a request
            gain = 1.0
        unseen = 2 * UNSEEN_LOAD * max(0.0, math.log(gain))
        return math.exp(math.hypot(math.log(calibrated.error(asked)), unseen))

    traits = wording.listed([each.trait(settings) or f"{each.label} unset" for each in changed])
    return dataclasses.replace(
        basis,
        # The run's endpoint does not have these settings, so it cannot test the prediction.
        setup=replace(setup, endpoint=None, served_name=None, kv_cache_tokens=None),
        server=server,
        error=error,
        credit=f"{calibrated.credit} The simulated server differs from that run's: {traits}.",
    )


def change_of_unknown_effect(run: Run, settings: EngineSettings) -> Setting | None:
    """Returns a changed setting that resizes the cache, if the memory fit cannot size the run's."""
    own = run.setup.settings
    changed = [x for x in (MEMORY_SHARE, TEXT_ONLY) if x.value(settings) != x.value(own)]
    return changed[0] if changed and not kv_tokens_by_fit(run) else None


def _check_it_starts(run: Run, settings: EngineSettings) -> None:
    """Raises `InputError` if the memory fit passes the run's settings, and not these."""
    subject, cards = subject_of(run), hardware.of(run.setup)
    if not (subject and cards and cards.gpu):
        return
    card = GpuMemory.of(cards.gpu, cards.count)
    if not subject.fit_on(card, settings).fits and subject.fit_on(card, run.setup.settings).fits:
        raise TooBigError(_does_not_fit(run), would_fit(remedies(subject, card, settings)))


def _does_not_fit(run: Run) -> str:
    return f"{run.model} does not fit on the {hardware.gpu_of(run.setup)} with these settings."
