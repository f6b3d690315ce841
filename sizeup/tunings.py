"""What `tune` returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bench.core.tuning import Gain, Trial
from bench.export.markup import notebook_html
from bench.report.run_json import plain
from bench.service.tuning import TuningResult
from bench.tune import report
from sizeup.results import Run


@dataclass(frozen=True, repr=False)
class Tuning:
    """One model's search for its best settings, under the names of `--json`."""

    _result: TuningResult

    @property
    def id(self) -> str:
        return self._result.tuning.id

    @property
    def verdict(self) -> str:
        return report.headline(self._result.tuning)

    @property
    def baseline(self) -> Run | None:
        """The run with the settings that were given, or None if its engine did not start."""
        return self._run(self._result.tuning.baseline)

    @property
    def best(self) -> Run | None:
        """The run to serve, which is the baseline unless a gain was shown."""
        return self._run(self._result.tuning.best)

    @property
    def gain(self) -> Gain:
        """The best trial's capacity ÷ the baseline's, with its interval."""
        return self._result.tuning.gain

    @property
    def improved(self) -> bool:
        return self.gain.is_shown

    @property
    def trials(self) -> tuple[Trial, ...]:
        return self._result.tuning.trials

    def _run(self, name: str | None) -> Run | None:
        tuning, runs, _ = self._result
        return Run(runs[name], tuning.sla) if name in runs else None

    def to_dict(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        return self._result.as_json()

    def to_frame(self) -> pd.DataFrame:
        """Returns a row for each trial."""
        return pd.json_normalize(plain(self.trials), sep="_")

    def __repr__(self) -> str:
        return f"{report.title(self._result.tuning)}\n{self.verdict}"

    def _repr_html_(self) -> str:
        tuning = self._result.tuning
        heading = [("line", report.title(tuning), "title"), ("line", self.verdict, "")]
        return notebook_html(*heading, ("table", report.trials_section(tuning).table))
