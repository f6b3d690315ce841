"""Which settings to try next, and which were best: pure functions of the trials so far.

The simulator is calibrated on the best trial and asked about the settings around it. Each answer
is corrected by how wrong it is about the nearest trial. A start goes to settings that promise more,
then to those that it cannot simulate, then to near ties, which real kernels may break either way.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from bench.core.errors import InputError
from bench.core.run import Run
from bench.core.setups import EngineSettings
from bench.core.sla import Sla
from bench.core.tuning import (
    MOST_TRIALS,
    SEQUENCES,
    SIMULATED,
    TOKENS,
    UNSIMULATED,
    SettingEffect,
    changes,
)
from bench.core.workload import TraceRow
from bench.stats.capacity import capacity
from bench.tune.forecast import Forecast, forecast_from
from bench.tune.gain import Z, margins
from bench.tune.space import LADDERS, SettingsSpace

WORTH_A_CHANGE = 1.01
"""The factor by which a setting must raise capacity to be changed."""
WORTH_A_START = 1.02
"""The factor by which simulated settings must beat the best trial to be tried first."""
NEAR_TIE = 0.95
LARGEST_GRAPH = 512
"""The most tokens in a step that vLLM runs as a CUDA graph."""
GRAPHS_MAY_SAVE = 0.8
"""Settings simulated at this share of the best capacity may still win through CUDA graphs."""
SIMULATORS_ERROR = 0.05
"""A judgement: the standard deviation of log capacity, for a trial simulated on its own timing."""
MOST_FAILURES = 3
"""The search gives up after so many failed starts, if none has worked."""
LEAN = {"max_num_seqs": 16, "max_num_batched_tokens": 1024}


class TriedSettings(NamedTuple):
    """The settings of a trial that has been made, and its run."""

    settings: EngineSettings
    run: Run | None
    """None if it failed to start, or may not be used."""


class Proposal(NamedTuple):
    """Settings to start the engine with, and the reason that the user is given."""

    settings: EngineSettings
    why: str


class TrialSearch(NamedTuple):
    """The state of the search for better settings: those that are allowed, and those tried."""

    space: SettingsSpace
    sla: Sla
    tried: list[TriedSettings]
    trace: tuple[TraceRow, ...] = ()

    def next_trial(self) -> Proposal | None:
        """Proposes the next settings, or returns None if none are worth a start."""
        if not self.tried:
            return Proposal(self.space.baseline, "The baseline.")
        if len(self.tried) >= MOST_TRIALS:
            return None
        return next(
            (
                proposal
                for proposal in self._proposals()
                if self._is_worth_trying(proposal.settings)
            ),
            None,
        )

    def best(self) -> int | None:
        """Returns the index of the best trial. Of those that look alike, it changes the least."""

        def changed(trial: TriedSettings) -> int:
            return len(changes(self.space.baseline, trial.settings))

        scores = {
            place: self._smoothed_capacity(trial) / WORTH_A_CHANGE ** changed(trial)
            for place, trial in enumerate(self.tried)
            if trial.run
        }
        return max(scores, key=lambda place: scores[place], default=None)

    def effects(self, best: TriedSettings) -> tuple[SettingEffect, ...]:
        """Works out what each changed setting is worth, by putting it alone back as it was.

        A lone change gets no figure: it is worth the whole gain, which is better measured.
        """
        changed = changes(self.space.baseline, best.settings)
        if len(changed) < 2:
            return ()
        effects = []
        for name in changed:
            without = self.space.changed(best.settings, name, getattr(self.space.baseline, name))
            if without is None:
                continue
            trial = next(
                (other for other in self.tried if other.settings == without and other.run), None
            )
            forecast = self._forecast(best)
            before = self._measured_capacity(trial) if trial else None
            after = self._measured_capacity(best) if before else None
            if before and after:
                effects.append(SettingEffect(name, after / before, "measured"))
            elif forecast and name in SIMULATED:
                before, after = forecast.capacity(without), forecast.capacity(best.settings)
                effects.append(SettingEffect(name, after / before if before else None, "simulated"))
        return tuple(sorted(effects, key=lambda effect: -(effect.factor or math.inf)))

    def _proposals(self) -> Iterator[Proposal]:
        """Yields settings in the order in which they deserve a start, tried or not."""
        if (place := self.best()) is None:
            yield from self._leaner_settings()
            return
        best = self.tried[place]
        if forecast := self._forecast(best):
            now, top = (
                self._expected_capacity(forecast, best.settings),
                self._climb(forecast, best.settings),
            )
            if (promised := self._expected_capacity(forecast, top)) > WORTH_A_START * now:
                more = f"{promised / now:.2f} times the best so far" if now else "meeting the SLA"
                yield Proposal(top, f"Simulated at {more}.")
        # A run that a low limit held back shows little of what batching costs, so the simulator
        # cannot be trusted to rule this out.
        defaults = {name: None for name in LADDERS if name not in self.space.keeps}
        with suppress(InputError):  # a limit that is kept may not go with the other's default
            yield Proposal(replace(self.space.baseline, **defaults), "vLLM's own limits.")
        for name in UNSIMULATED:
            if len(self.space.values(name)) < 2:
                continue
            value = self.space.switches[name]
            if not any(getattr(trial.settings, name) == value for trial in self.tried):
                yield Proposal(replace(best.settings, **{name: value}), "Only a trial can tell.")
        if forecast:
            yield from self._cuda_graph_sizes(forecast, best.settings)
            yield from self._near_ties(forecast, best.settings)

    def _leaner_settings(self) -> Iterator[Proposal]:
        """Proposes lower limits while no trial has started, in case memory was short."""
        if len(self.tried) < MOST_FAILURES:
            lean = self.tried[-1].settings
            for name in (name for name in LEAN if name not in self.space.keeps):
                halved = (getattr(lean, name) or 2 * LEAN[name]) // 2
                lean = self.space.changed(lean, name, max(1, min(LEAN[name], halved))) or lean
            yield Proposal(lean, "It needs less memory to start.")

    def _climb(self, forecast: Forecast, settings: EngineSettings) -> EngineSettings:
        """Changes one setting at a time in the simulator, until no change helps."""
        before = None
        while settings != before:
            before = settings
            for name in SIMULATED:
                for other in filter(self._is_worth_trying, self.space.along(name, settings)):
                    needed = WORTH_A_CHANGE * self._expected_capacity(forecast, settings)
                    if self._expected_capacity(forecast, other) > needed:
                        settings = other
        return settings

    def _cuda_graph_sizes(self, forecast: Forecast, best: EngineSettings) -> Iterator[Proposal]:
        """Proposes a limit on tokens that is small enough for steps to run as CUDA graphs.

        vLLM replays a step as a graph if it has at most twice as many tokens as the limit on
        sequences. The simulator does not know what that saves, so the smallest are tried.
        """
        if "cpu" in (forecast.run.setup.engine_version or ""):
            return
        roomy = best
        if SEQUENCES not in self.space.keeps:
            roomy = self.space.changed(best, SEQUENCES, None) or best
        for other in sorted(self.space.along(TOKENS, roomy), key=self.space.default.under):
            limits = self.space.default.under(other)
            is_graphed = limits.tokens <= min(2 * limits.sequences, LARGEST_GRAPH)
            if is_graphed and forecast.capacity(other) >= GRAPHS_MAY_SAVE * forecast.capacity(best):
                yield Proposal(other, "Steps this small run as CUDA graphs, which may be quicker.")
                return

    def _near_ties(self, forecast: Forecast, best: EngineSettings) -> Iterator[Proposal]:
        """Proposes each doubling or halving that changes the simulation and may do as well."""
        now, simulated = self._expected_capacity(forecast, best), forecast.capacity(best)
        near = [
            other
            for name in LADDERS
            for other in self.space.along(name, best)
            if 0 < self.space.distance(best, other) <= 1 and self._is_worth_trying(other)
        ]
        for other in sorted(
            near, key=lambda settings: -self._expected_capacity(forecast, settings)
        ):
            differs = abs(forecast.capacity(other) - simulated) > 0.005 * simulated
            if differs and self._expected_capacity(forecast, other) >= NEAR_TIE * now:
                yield Proposal(other, "Too near the best so far for the simulator to tell.")

    def _is_worth_trying(self, settings: EngineSettings) -> bool:
        """Tells whether settings are new, and unlike any that failed."""
        return not any(
            settings == trial.settings or (not trial.run and self._fails_like(settings, trial))
            for trial in self.tried
        )

    def _fails_like(self, settings: EngineSettings, failed: TriedSettings) -> bool:
        """Tells whether settings are likely to fail as a failed trial did.

        The blame goes to a value that no working trial had, or else to the load on memory.
        """
        working = [trial.settings for trial in self.tried if trial.run]
        for name in changes(self.space.baseline, failed.settings):
            suspect = getattr(failed.settings, name)
            if name not in LADDERS and all(getattr(good, name) != suspect for good in working):
                return bool(getattr(settings, name) == suspect)
        return self.space.is_as_heavy(settings, failed.settings)

    def _expected_capacity(self, forecast: Forecast, settings: EngineSettings) -> float:
        """Returns the simulated capacity, corrected by its error on the nearest trial."""

        def distance(trial: TriedSettings) -> tuple[float, bool]:
            return self.space.distance(trial.settings, settings), trial.run is not forecast.run

        nearest = min((trial for trial in self.tried if trial.run), key=distance)
        simulated, smoothed = forecast.capacity(nearest.settings), self._smoothed_capacity(nearest)
        return forecast.capacity(settings) * (smoothed / simulated if simulated and smoothed else 1)

    def _smoothed_capacity(self, trial: TriedSettings) -> float:
        """Blends a trial's measured capacity with its simulated one, by how sure each is.

        A short trial's capacity is partly the luck of its arrivals, and its simulation's is not.
        """
        forecast, measured = self._forecast(trial), self._measured_capacity(trial)
        simulated = forecast.capacity(trial.settings) if forecast else None
        if measured is None:
            return simulated or 0.0
        if not (measured and simulated):
            return measured
        assert trial.run is not None
        spread = min(1.0, max(margins(capacity(trial.run, self.sla))) / Z)
        trust = SIMULATORS_ERROR**2 / (SIMULATORS_ERROR**2 + spread**2)
        return float(measured**trust * simulated ** (1 - trust))

    def _measured_capacity(self, trial: TriedSettings) -> float | None:
        assert trial.run is not None
        measured = capacity(trial.run, self.sla)
        return 0.0 if measured.kind == "missed" else measured.value

    def _forecast(self, trial: TriedSettings) -> Forecast | None:
        assert trial.run is not None
        return forecast_from(trial.run, self.sla, self.trace)
