"""What the methods return: typed figures, with frames, charts and a display for notebooks."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from plotly.graph_objects import Figure

from bench import wording
from bench.compare.regression import Check
from bench.compare.report import leaderboard_table
from bench.compare.report.evidence_wording import describe_evidence
from bench.compare.snapshot import Snapshot
from bench.compare.verdict import Verdict
from bench.core.document import Chart, Report
from bench.core.run import Run as StoredRun
from bench.core.run import Source
from bench.core.sla import METRIC_NAMES, Sla
from bench.export import downloads
from bench.export.figures import figure
from bench.export.markup import notebook_html
from bench.export.text import flat_rows
from bench.report import capacity_sentences, run_list
from bench.report.load_charts import ChartedRun, load_charts
from bench.report.run_json import run_json
from bench.report.step_details import steps_table
from bench.service import comparisons, links, memory_fit, ranking
from bench.stats.accuracy import Accuracy
from bench.stats.capacity import capacity
from bench.stats.capacity_result import Capacity
from bench.stats.users import Bottleneck, bottleneck, user_capacity
from sizeup.evaluations import Evaluations


def _figures(charts: Iterable[Chart]) -> dict[str, Figure]:
    return {chart.title: figure(chart, titled=True) for chart in charts if chart.series}


def _summary(report: Report) -> str:
    lines = (
        report.title,
        f"{report.headline} {report.reason}",
        *(f"! {caveat}" for caveat in report.caveats),
    )
    return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class Run:
    """One benchmark, import or prediction."""

    stored: StoredRun
    """The run as the store holds it, with every step and request."""
    asked: Sla | None = None
    """The SLA that the caller asked about, if any."""
    fleet: dict[str, Any] | None = None
    """After `predict` with a trace, its peak and the servers that it needs, as in `--json`."""

    @property
    def id(self) -> str:
        return self.stored.id

    @property
    def model(self) -> str:
        return self.stored.model

    @property
    def source(self) -> Source:
        return self.stored.source

    @property
    def warnings(self) -> list[str]:
        return self.stored.all_warnings()

    @property
    def sla(self) -> Sla:
        """The SLA that was asked about, or else the one searched for, or else no latency limit."""
        return self.asked or self.stored.searched_sla or Sla()

    @property
    def capacity_rps(self) -> Capacity:
        """The requests a second that one server carries within `sla`, with its interval."""
        return capacity(self.stored, self.sla)

    @property
    def capacity_users(self) -> Capacity | None:
        """For a run of sessions, the users at once that one server carries within `sla`."""
        return user_capacity(self.stored, self.sla) if self.stored.workload.has_sessions else None

    @property
    def bottleneck(self) -> Bottleneck | None:
        """For a run of sessions, "cache" or "speed" if it is known what limits the users."""
        return bottleneck(self.stored, self.sla) if self.stored.workload.has_sessions else None

    def to_dict(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        return run_json(self.stored, self.asked) | ({"fleet": self.fleet} if self.fleet else {})

    def to_frame(self) -> pd.DataFrame:
        """Returns a row for each step."""
        return pd.json_normalize(run_json(self.stored, self.sla)["steps"], sep="_")

    def requests(self) -> pd.DataFrame:
        """Returns a row for each request that was kept.

        Latencies are in ms, and times are in seconds from the start of the request's step.
        """
        frames = [
            pd.DataFrame(records.table).assign(
                step=number,
                **{f"{metric}_ms": records.latency_ms(metric) for metric in METRIC_NAMES},
            )
            for number, step in enumerate(self.stored.steps)
            if (records := step.records)
        ]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()

    def figures(self) -> dict[str, Figure]:
        """Returns its charts as Plotly figures, by title."""
        return _figures(load_charts([ChartedRun("a", self.model, self.stored)], self.sla))

    def __repr__(self) -> str:
        figure_said = capacity_sentences.figure(self.stored, self.sla)
        source = wording.source(self.stored)
        return f"{self.id}: {self.model}, {source}; {figure_said} at {self.sla.describe()}"

    def _repr_html_(self) -> str:
        notes = [("note", "\n".join(self.warnings), "warning")] if self.warnings else []
        table = steps_table(self.stored, self.sla)
        return notebook_html(("line", repr(self), "title"), *notes, ("table", table))


class Runs(list[Run]):
    """A list of runs, with what else the call that made them found."""

    def __init__(
        self,
        runs: Iterable[Run],
        skipped: Sequence[str] = (),
        causes: dict[str, str] | None = None,
        already_here: Sequence[str] = (),
        evaluations: Evaluations | None = None,
    ) -> None:
        super().__init__(runs)
        self.evaluations = evaluations
        """After an import, or a job that had a task."""
        self.skipped = list(skipped)
        """After an import, the files among others that could not be used."""
        self.causes = causes or {}
        """Why each of those was skipped."""
        self.already_here = list(already_here)
        """After an import, the ids of the runs and evaluations that the store had."""

    def to_frame(self) -> pd.DataFrame:
        """Returns a row for each run."""
        return pd.DataFrame([run_list.row(run.stored) for run in self]).rename(columns=str.lower)

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(index=False)


@dataclass(frozen=True)
class Candidate:
    """One candidate's figures, under the names of `--json`. None is unknown."""

    name: str
    model: str
    source: Source
    run: str
    precision: str | None
    hardware: str | None
    passes: bool | None
    """Whether it meets the SLA. None for a prediction too, which cannot certify one."""
    capacity_rps: Capacity
    headroom_ms: float | None
    servers: int | None
    server_price: float | None
    price_origin: str | None
    monthly_cost: float | None
    cost_per_1000_requests: float | None
    quality: float | None
    own_cards: dict[str, Any] | None = None
    accuracy: Accuracy | None = None
    """On the task: `value`, `low` and `high`, as shares of 1."""
    cost_per_1000_correct: float | None = None
    cost_per_1000_correct_low: float | None = None
    cost_per_1000_correct_high: float | None = None
    capacity_users: Capacity | None = None
    """For a workload of sessions, the users at once that one server carries."""
    bottleneck: str | None = None
    """What limits those users: "cache" or "speed"."""
    upfront_cost: float | None = None
    """The cash for the servers that must be bought now."""

    @classmethod
    def of(cls, figures: dict[str, Any]) -> "Candidate":
        """Makes one from a candidate's JSON."""
        known: dict[str, Any] = {name: figures.get(name) for name in cls.__dataclass_fields__}
        own: dict[str, Any] = {
            "run": figures["id"],
            "capacity_rps": Capacity(**figures["capacity_rps"]),
        }
        if users := figures.get("capacity_users"):
            own["capacity_users"] = Capacity(**users)
        if accuracy := figures.get("accuracy"):
            own["accuracy"] = Accuracy(*(accuracy[name] for name in Accuracy._fields))
        return cls(**known | own)


@dataclass(frozen=True, repr=False)
class Frozen:
    """A decision as it stood when it was made, which is what a link holds."""

    snapshot: Snapshot

    def to_dict(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        return self.snapshot.figures

    @property
    def candidates(self) -> list[Candidate]:
        """The candidates in the order given, or a plan's options."""
        return list(map(Candidate.of, self.snapshot.rows))

    @property
    def winner(self) -> Candidate | None:
        """The candidate to choose, or None if the verdict names none."""
        index = self.snapshot.winner_index
        return None if index is None else self.candidates[index]

    @property
    def warnings(self) -> list[str]:
        return list(self.snapshot.figures["warnings"])

    def to_frame(self) -> pd.DataFrame:
        """Returns a row for each candidate, as in the CSV export."""
        rows = flat_rows(self.snapshot)
        return pd.DataFrame(rows).set_index("name") if rows else pd.DataFrame()

    def figures(self) -> dict[str, Figure]:
        """Returns its charts as Plotly figures, by title."""
        return _figures(self.snapshot.report.charts)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes the report to a .html, .xlsx, .md, .csv or .json file."""
        downloads.save(self.snapshot, [Path(path)])

    def __repr__(self) -> str:
        return _summary(self.snapshot.report)

    def _repr_html_(self) -> str:
        return notebook_html(("summary", self.snapshot.report))


@dataclass(frozen=True, repr=False)
class Comparison(Frozen):
    """What `compare` returns: the verdict, and each candidate's figures."""

    _comparison: comparisons.Comparison = field(compare=False)

    @property
    def verdict(self) -> Verdict:
        """The verdict in words, with its `outcome`, `headline`, `reason` and `next_step`."""
        return self._comparison.decision.verdict

    @property
    def winner_index(self) -> int | None:
        """The winner's place in `candidates`, or None if there is no winner."""
        return self._comparison.decision.ruling.winner

    @property
    def tied(self) -> list[Candidate]:
        """Where there is no winner, the candidates that cannot be told apart."""
        return [self.candidates[index] for index in sorted(self._comparison.decision.ruling.tied)]

    @property
    def rests_on(self) -> list[str]:
        """A sentence for each candidate on the evidence that was used."""
        return [describe_evidence(candidate) for candidate in self._comparison.candidates]

    @property
    def measure_commands(self) -> list[str]:
        """The commands that would measure the candidates that rest on weaker evidence."""
        return [*self._comparison.commands, *self._comparison.api_commands]

    @property
    def evaluate_commands(self) -> list[str]:
        """The commands that would score the candidates that have no marks on the task."""
        return self._comparison.evaluate_commands

    def to_dict(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        return self._comparison.figures

    def check(self, fail_if_worse: bool = True, max_slowdown: float | None = None) -> list[Check]:
        """Checks each later candidate against the first. Each `status` is an exit status.

        Args:
            fail_if_worse: Checks that it meets the SLA and is not significantly worse.
            max_slowdown: Checks that it is no more than this many percent slower at a like load.
        """
        return self._comparison.checks(fail_if_worse, max_slowdown)

    def share(self) -> str:
        """Freezes the decision, and returns its link."""
        return links.share(self._comparison.library, self.snapshot).url


@dataclass(frozen=True, repr=False)
class Ranking:
    """What `rank` returns: every set-up that has a run of one workload."""

    _board: ranking.Leaderboard

    @property
    def verdict(self) -> str:
        return leaderboard_table.board_summary(self._board.entries, self._board.by)[0]

    @property
    def warnings(self) -> list[str]:
        return leaderboard_table.board_summary(self._board.entries, self._board.by)[1]

    @property
    def candidates(self) -> list[Candidate]:
        """The set-ups, best first."""
        return list(map(Candidate.of, self._rows()))

    def to_frame(self) -> pd.DataFrame:
        """Returns a row for each set-up."""
        frame = pd.json_normalize(self._rows(), sep="_")
        return frame.rename(columns={"capacity_rps_value": "capacity_rps"})

    def figures(self) -> dict[str, Figure]:
        """Returns its charts as Plotly figures, by title."""
        return _figures(
            [leaderboard_table.pareto_chart(self._board.entries, self._board.assumptions)]
        )

    def to_dict(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        return leaderboard_table.board_json(
            self._board.entries, self._board.assumptions, self._board.by
        )

    def _rows(self) -> list[dict[str, Any]]:
        return leaderboard_table.board_rows(self._board.entries, self._board.assumptions)

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *(f"! {warning}" for warning in self.warnings)])

    def _repr_html_(self) -> str:
        table = leaderboard_table.board_table(
            self._board.entries, self._board.assumptions, self._board.by
        )
        notes = [("note", "\n".join(self.warnings), "warning")] if self.warnings else []
        return notebook_html(("line", self.verdict, "title"), *notes, ("table", table))


@dataclass(frozen=True, repr=False)
class Fit:
    """What `fit` returns: whether a model fits on a GPU, and where its memory goes."""

    _fitting: memory_fit.FitResult

    @property
    def fits(self) -> bool:
        return self._fitting.fit.fits

    def to_dict(self) -> dict[str, Any]:
        """Returns what `--json` prints."""
        return self._fitting.figures

    def to_frame(self) -> pd.DataFrame:
        """Returns a row for each card of the catalogue."""
        return pd.DataFrame(self.to_dict()["gpus"]).set_index("gpu")

    def figures(self) -> dict[str, Figure]:
        """Returns its charts as Plotly figures, by title."""
        return _figures(self._fitting.report.charts)

    def __repr__(self) -> str:
        return _summary(self._fitting.report)

    def _repr_html_(self) -> str:
        return notebook_html(("summary", self._fitting.report))
