"""Holds all that the user has entered, and converts it to and from the address.

The workspace follows the user between pages. Since it is all in the address, a reload, a bookmark
and the Back button restore it.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlencode

import msgspec
import streamlit as st
from msgspec import Struct
from msgspec.structs import replace
from streamlit.runtime.scriptrunner import get_script_run_ctx

from bench.compare.assessment import Assessment
from bench.compare.examples import EXAMPLES, OPENING_ASSUMPTIONS, Example
from bench.core.assumptions import (
    CAPACITY_RANGE,
    FIRST_TWO_LETTERS,
    LETTERS,
    MAX_CANDIDATES,
    Assumptions,
    ProfileDetail,
    TrafficForm,
)
from bench.core.candidate import Candidate, CandidateSpec
from bench.core.default_sla import default_sla
from bench.core.errors import InputError
from bench.core.evidence import Estimated, Evidence, Missing
from bench.core.observation import Observation
from bench.core.question import Question
from bench.core.sla import Sla
from bench.core.task import Task
from bench.core.trace_peaks import Peak
from bench.core.workload import Workload
from bench.formats.query import PLACE_FIELDS, capacity_by_place, capacity_to_query, to_query
from bench.service import (
    jobs,
    pricing,
    runs,
    saved_inputs,
    selections,
    task_choice,
    task_workload,
    tasks,
)
from bench.service.resolver import Selection, gpu_for, pinned_runs, resolve
from bench.service.task_choice import TaskChoice
from bench.service.traffic import observation_behind, trace_peak
from bench.ui import address
from bench.ui.draft import PLACE_SUFFIXES, Draft, draft_from
from bench.ui.server import library, require_operator

# Keys of `Workspace.extras`, and so query parameters.
WANTS_FILE = "wants_file"
TASK = "task"
REPLACED = "replaced"
RATE_FORM = "rate_by"
"""Holds the form that the traffic had before it turned to users, unless that was a peak rate."""
RATE_FIELDS = {"peak_rps", "requests_per_day", "hourly_requests"}


class ReplacedRun(Struct, frozen=True, array_like=True):
    """A compared run that was deleted, and that returns to its place if it is restored."""

    run_id: str
    place: int
    prices: dict[str, str]
    """The prices that the address gave it, by parameter name without the place's letter."""


@dataclass
class Workspace:
    """One session's state: the selected models, the assumptions, and every other widget's value."""

    selection: Selection
    draft: Draft
    extras: dict[str, str] = field(default_factory=dict)
    """The query parameters that are part of neither the selection nor the assumptions."""
    address_before_example: dict[str, str] | None = None
    """The address from before an example was opened, which Undo goes back to."""
    typed_capacities: dict[int, float] = field(default_factory=dict)
    """The capacities that were typed in on the Budget page, by the candidate's index."""
    typed_in_users: bool = False
    """Whether those are in users, as the traffic was, and not in req/s."""

    @property
    def workload(self) -> Workload:
        return selections.shown_workload(self.selection, library().runs())

    @property
    def has_sessions(self) -> bool:
        """Whether the workload and every pinned run have sessions, so that users can be counted."""
        pinned = pinned_runs(self.selection, library().runs()).values()
        return self.workload.has_sessions and all(run.workload.has_sessions for run in pinned)

    @property
    def observation(self) -> Observation | None:
        """What was observed together with the workload, if that is an observed run's."""
        return observation_behind(library(), self.workload)

    @property
    def gpu(self) -> str:
        return gpu_for(self.selection, library().runs())

    @property
    def models(self) -> list[str]:
        """The name of the model at each place, also where the selection names a run."""
        stored = library().runs()
        return [selections.model_of(spec, stored) for spec in self.selection.specs]

    @property
    def example(self) -> Example | None:
        """The example whose two runs are the first two candidates, if any."""
        names = tuple(spec.model for spec in self.selection.specs[:2])
        return next(
            (example for example in EXAMPLES.values() if (example.a, example.b) == names), None
        )

    @property
    def replaced(self) -> list[ReplacedRun]:
        """The deleted runs for which other evidence is standing in."""
        try:
            runs_replaced = msgspec.json.decode(
                self.extras.get(REPLACED, "[]"), type=list[ReplacedRun]
            )
        except msgspec.DecodeError:
            return []
        return [run for run in runs_replaced if 0 <= run.place < len(self.selection.specs)]

    @replaced.setter
    def replaced(self, value: Sequence[ReplacedRun]) -> None:
        if value:
            self.extras[REPLACED] = msgspec.json.encode(value).decode()
        else:
            self.extras.pop(REPLACED, None)

    def _still_replaced(self, selection: Selection) -> list[ReplacedRun]:
        """Returns the deleted runs whose stand-ins are also in the new selection, at their new
        places.
        """
        if (selection.gpu, selection.workload) != (self.selection.gpu, self.selection.workload):
            return []
        remaining = []
        for run in self.replaced:
            stand_in = self.selection.specs[run.place]
            places = [place for place, spec in enumerate(selection.specs) if spec == stand_in]
            if places:
                remaining.append(run if run.place in places else replace(run, place=places[0]))
        return remaining

    def select(self, selection: Selection, sla: Sla | None = None) -> None:
        """Changes the selection.

        A typed capacity stays with its model. Leaving an example drops its assumptions, apart from
        the peak traffic. Unless the user has set an SLA, `sla` applies, or else the usual one.
        """
        assumptions, example = self.draft.assumptions, self.example
        models_before, had_sessions = self.models, self.has_sessions
        self.replaced = self._still_replaced(selection)
        self.selection, self.address_before_example = selection, None
        self.extras.pop(WANTS_FILE, None)
        self._move_typed_capacities(models_before)
        self.draft.preset_sla = sla
        if example and self.example is None:
            self.draft.apply_defaults(replace(OPENING_ASSUMPTIONS, peak_rps=assumptions.peak_rps))
        if (
            self.has_sessions
            and not had_sessions
            and self.draft.entered & {"traffic_by", *RATE_FIELDS}
        ):
            if assumptions.traffic_by in ("day", "profile"):
                self.extras[RATE_FORM] = assumptions.traffic_by
            self.draft.enter(traffic_by="users")
        self.settle_traffic()

    def settle_traffic(self) -> None:
        """Brings the traffic's form up to date with the workload. Each form keeps its own volume.

        Sessions are counted in users, unless the user asked for a rate. A timed trace or an
        observed run brings its own traffic, and a batch has none, unless the user entered some.
        """
        self._settle_observed_traffic()
        draft, has_sessions = self.draft, self.has_sessions
        has_a_rate = draft.entered & RATE_FIELDS
        if "traffic_by" not in draft.entered:
            in_users = has_sessions and ("users" in draft.entered or not has_a_rate)
            if in_users or draft.assumptions.traffic_by == "users":
                form: TrafficForm = "users" if in_users else "peak"
                draft.assumptions = replace(draft.assumptions, traffic_by=form)
        elif draft.assumptions.traffic_by == "users" and not has_sessions:
            before = self.extras.pop(RATE_FORM, None)
            draft.enter(traffic_by=before if before in ("day", "profile") else "peak")
        is_open = not has_a_rate and draft.assumptions.traffic_by == "peak"
        if is_open and draft.assumptions.batch_requests:
            draft.assumptions = replace(draft.assumptions, peak_rps=None)
        elif is_open and draft.assumptions.peak_rps is None:
            draft.assumptions = replace(draft.assumptions, peak_rps=OPENING_ASSUMPTIONS.peak_rps)
        is_open = is_open and not draft.assumptions.batch_requests
        if is_open and (peak := trace_peak(library(), self.workload)):
            draft.apply_defaults(draft.assumptions.at_peak_of(peak))
        if self.typed_in_users != (draft.assumptions.traffic_by == "users"):
            self.typed_in_users, self.typed_capacities = not self.typed_in_users, {}

    def _settle_observed_traffic(self) -> None:
        """Takes up the traffic of an observed workload, or drops it along with that workload."""
        draft, assumptions = self.draft, self.draft.assumptions
        if "hourly_requests" in draft.entered:
            return
        if seen := self.observation:
            observed = assumptions.with_profile(seen.hourly_requests, seen.profile_detail)
            draft.apply_defaults(
                replace(observed, traffic_by="peak") if draft.entered & RATE_FIELDS else observed
            )
        elif assumptions.profile_detail and assumptions.profile_detail.is_observed:
            draft.apply_defaults(
                replace(
                    assumptions,
                    traffic_by="peak",
                    hourly_requests=(),
                    profile_detail=None,
                    growth_pct=0.0,
                )
            )

    def show_observed(self, run_id: str) -> None:
        """Selects an observed run alone, with its traffic in place of any that was entered."""
        self.draft.entered -= {*RATE_FIELDS, "profile_detail", "traffic_by", "growth_pct"}
        self.compare([run_id])

    @property
    def has_own_traffic(self) -> bool:
        """Whether the traffic is the user's own, and not what the app opens with."""
        assumptions = self.draft.assumptions
        if assumptions.has_profile:
            return True
        field = {"day": "requests_per_day", "profile": "hourly_requests", "users": "users"}.get(
            assumptions.traffic_by, "peak_rps"
        )
        if field in self.draft.entered:
            return bool(getattr(assumptions, field))
        return field == "peak_rps" and trace_peak(library(), self.workload) is not None

    def usual_sla(self) -> Sla:
        """Returns the SLA that `sizeup compare` would take for the same selection."""
        try:
            return selections.usual_sla(library(), self.selection)
        except InputError:  # the page shows the error in the place of its verdict
            return default_sla([], self.workload)

    def settle_sla(self) -> None:
        """Brings the SLA up to date with the selection and the store, unless the user set one."""
        if "sla" not in self.draft.entered:
            self.draft.default_sla_to(self.draft.preset_sla or self.usual_sla())

    def _move_typed_capacities(self, models_before: Sequence[str]) -> None:
        """Makes each typed capacity follow its model when the models change places."""
        before = self.typed_capacities
        by_model = {models_before[index]: value for index, value in before.items()}
        self.typed_capacities = {}
        for index, model in enumerate(self.models[: len(FIRST_TWO_LETTERS)]):
            has_stayed = [model] == models_before[index : index + 1]
            if value := before.get(index) if has_stayed else by_model.get(model):
                self.typed_capacities[index] = value

    def set_typed_capacity(self, index: int, capacity_rps: float | None) -> None:
        """Sets a candidate's typed capacity, or clears it with None."""
        CAPACITY_RANGE.check(capacity_rps)
        if capacity_rps is None:
            self.typed_capacities.pop(index, None)
        else:
            self.typed_capacities[index] = capacity_rps

    def select_from_evidence(self, selection: Selection, sla: Sla | None = None) -> None:
        """Changes the selection, and turns off typed capacities, which would hide its evidence."""
        self.select(selection, sla)
        if self.draft.assumptions.capacity_from == "typed":
            self.draft.enter(capacity_from="runs")

    def compare(self, run_ids: Sequence[str], sla: Sla | None = None) -> None:
        """Selects these stored runs, with `sla` as the SLA unless the user has set one."""
        self.select_from_evidence(selections.selection_of_runs(run_ids[:MAX_CANDIDATES]), sla)

    def compare_ranked(self, candidates: Sequence[Assessment]) -> None:
        """Selects these candidates from the leaderboard, under the SLA that ranked them."""
        specs = tuple(selections.spec_of_row(each.evidence) for each in candidates)
        has_estimate = any(isinstance(each.evidence, Estimated) for each in candidates)
        selection = Selection(specs, workload=self.workload if has_estimate else None)
        self.select_from_evidence(selection, self.draft.assumptions.sla)

    def set_workload(self, workload: Workload) -> None:
        self.select(selections.on_workload(self.selection, library().runs(), workload))

    @property
    def has_task(self) -> bool:
        return TASK in self.extras

    def set_task(self, choice: TaskChoice | None) -> None:
        """Sets the task. None removes it, along with the accuracy requirements."""
        if choice is None:
            self.extras.pop(TASK, None)
            self.draft.enter(min_accuracy_pct=None, tolerated_loss_pts=None)
        elif choice == TaskChoice(choice.source) and choice.source in tasks.BUILT_IN:
            self.extras[TASK] = choice.source
        else:
            self.extras[TASK] = saved_inputs.save_input(library(), TASK, choice)

    def task_choice(self) -> TaskChoice:
        """Returns the chosen task and its options. Call it only if `has_task` is true."""
        name = self.extras[TASK]
        return (
            TaskChoice(name)
            if name in tasks.BUILT_IN
            else saved_inputs.load_input(library(), TASK, name, TaskChoice)
        )

    def task(self) -> Task | None:
        """Returns the task, or None if there is none or it has an error, which its form shows."""
        with suppress(InputError):
            return task_choice.task_of(library(), self.task_choice()) if self.has_task else None
        return None

    def set_peak(self, peak: Peak) -> None:
        """Sets the traffic to a trace's peak rate and peak factor."""
        assumptions = self.draft.assumptions.at_peak_of(peak)
        self.draft.enter(
            traffic_by="peak", peak_rps=assumptions.peak_rps, peak_factor=assumptions.peak_factor
        )

    def open_example(self, example: Example) -> None:
        """Switches to an example, and remembers the address that Undo goes back to."""
        before = (
            self.query() if self.address_before_example is None else self.address_before_example
        )
        if example.task:
            self.extras[TASK] = example.task
        elif self.example and self.has_task and self.example.task == self.task_choice().source:
            self.extras.pop(TASK, None)
        self.compare([example.a, example.b], example.assumptions.sla)
        self.draft.apply_defaults(example.assumptions)
        self.address_before_example = before

    def load_address(self, query: Mapping[str, str]) -> None:
        """Replaces the whole workspace with the one that these query parameters describe."""
        vars(self).update(vars(_from_address(query)))

    def await_job(self, job_id: int) -> None:
        """Saves the job and the address, so that a user who comes back sees its result."""
        saved_inputs.await_job(library(), job_id, urlencode(self.query()))

    def update_awaited_address(self, query: Mapping[str, str]) -> None:
        """Copies newly entered assumptions, except the SLA, to the address saved by `await_job`.

        The job's result is then shown with the latest traffic and currency.
        """
        awaited = saved_inputs.awaited(library())
        if not awaited:
            return
        job_id, query_string = awaited
        saved = dict(parse_qsl(query_string))
        entered = self.draft.entered - {"sla"}
        updated = saved | {
            name: text for name, text in query.items() if name in entered or name == "profile"
        }
        if "preset" in saved:
            presets = saved["preset"].split(",")
            updated["preset"] = ",".join(name for name in presets if name not in entered)
        if updated != saved:
            saved_inputs.await_job(library(), job_id, urlencode(updated))

    def candidates(self) -> list[Candidate]:
        """Returns the selected candidates with their evidence, before any price or score."""
        selection, sla = self.selection, self.draft.assumptions.sla
        key = ("candidates", library().revision(), selection, sla)
        return library().remember(key, lambda: resolve(library(), selection, sla))

    def evidence(self) -> list[Evidence]:
        return [candidate.evidence for candidate in self.candidates()]

    def missing(self) -> list[Missing]:
        """Returns what stands in the way of a verdict: the candidates that have no evidence."""
        return [evidence for evidence in self.evidence() if isinstance(evidence, Missing)]

    def question(self) -> Question:
        """Returns the priced and scored question. It can be decided only if nothing is missing."""
        return self.question_about(self.candidates())

    def question_about(self, candidates: Sequence[Candidate]) -> Question:
        """Returns the question about these candidates, with the user's prices and task."""
        draft = self.draft
        question = pricing.question_of(library(), candidates, draft.assumptions, draft.price_book)
        return task_workload.with_matching_scores(library(), question, self.task())

    def query(self) -> dict[str, str]:
        """Returns the query parameters that describe the whole workspace.

        "preset" lists the assumptions that an example set, and not the user. The usual SLA and
        form of traffic are left out, as they follow from the selection.
        """
        draft, assumptions = self.draft, self.draft.assumptions
        query = {} if self.selection == selections.OPENING else address.to_query(self.selection)
        always = (draft.entered | {"sla"}) if draft.preset_sla else draft.entered
        usual = replace(OPENING_ASSUMPTIONS, sla=assumptions.sla, traffic_by=assumptions.traffic_by)
        assumed = to_query(assumptions, usual, always)
        if preset := [name for name in assumed if name not in draft.entered]:
            assumed["preset"] = ",".join(preset)
        is_observed = self.observation and "hourly_requests" not in draft.entered
        if assumptions.hourly_requests and not is_observed:
            assumed["profile"] = saved_inputs.save_profile(library(), assumptions.hourly_requests)
        if assumptions.profile_detail and not is_observed:
            assumed["profile_detail"] = saved_inputs.save_input(
                library(), "traffic", assumptions.profile_detail
            )
        if draft.price_book.prices or draft.price_book.scores:
            assumed |= draft.price_book_query(self.evidence())
        for index, capacity_rps in self.typed_capacities.items():
            assumed |= capacity_to_query(capacity_rps, LETTERS[index])
        return query | assumed | self.extras


def is_history_navigation() -> bool:
    """Returns whether Back or Forward caused this rerun.

    Only then is the address newer than the workspace. At other times it may lag behind.
    """
    context = get_script_run_ctx()
    return bool(context and context.is_history_navigation)


def current_workspace() -> Workspace:
    """Returns the session's workspace, up to date with the address and with the store."""
    require_operator()
    query = st.query_params.to_dict()
    if "workspace" not in st.session_state:
        st.session_state.workspace = _from_address(_opening_query(query))
    workspace: Workspace = st.session_state.workspace
    if is_history_navigation() and query != workspace.query():
        workspace.load_address(query)
    _drop_erased(workspace)
    _bring_back_restored(workspace)
    _replace_deleted(workspace, query)
    workspace.settle_traffic()
    return workspace


def _opening_query(query: Mapping[str, str]) -> Mapping[str, str]:
    """Returns the address that a new session starts from.

    The bare home page resumes the comparison whose job is awaited, unless that was cancelled.
    """
    if query or st.session_state.path:
        return query
    awaited = saved_inputs.awaited(library())
    if not awaited:
        return query
    job_id, query_string = awaited
    if jobs.get(library(), job_id).state == "cancelled":
        return query
    return dict(parse_qsl(query_string))


def _drop_erased(workspace: Workspace) -> None:
    """Takes a task or a workload out of the question once its file has been erased."""
    task, workload = workspace.extras.get(TASK), workspace.selection.workload
    if task and task not in tasks.BUILT_IN and not saved_inputs.has_upload(library(), task):
        workspace.set_task(None)
        workspace.draft.problems.append("The task is no longer in the store, so it is left out.")
    if not (workload and workload.upload) or saved_inputs.has_upload(library(), workload.upload):
        return
    # Runs from a bundle can be compared without their file.
    if all(run.workload.upload != workload.upload for run in library().runs().values()):
        workspace.selection = workspace.selection._replace(workload=None)
        workspace.draft.problems.append(
            f"{workload.label} is no longer in the store, so the workload is now "
            f"{workspace.workload.label}."
        )


def _bring_back_restored(workspace: Workspace) -> None:
    """Puts each restored run back in the place that it had before it was deleted."""
    stored = library().runs()
    restored = [run for run in workspace.replaced if run.run_id in stored]
    for run in restored:
        workspace.replaced = [other for other in workspace.replaced if other != run]
        if workspace.models[run.place] == stored[run.run_id].model:
            workspace.selection = workspace.selection.with_spec(
                run.place, CandidateSpec(model=run.run_id)
            )
            prices = {f"{name}_{LETTERS[run.place]}": text for name, text in run.prices.items()}
            workspace.draft.read_price_book(prices, workspace.evidence())


def _replace_deleted(workspace: Workspace, query: Mapping[str, str]) -> None:
    """Replaces each selected run that was deleted with the best evidence for the same set-up."""
    stored, models = library().runs(), selections.choices(library()).models
    unknown = [
        spec.model
        for spec in workspace.selection.specs
        if spec.model not in stored and spec.model not in models
    ]
    deleted = {run.id: run for run in runs.in_the_bin(library())} if unknown else {}
    places = [
        place
        for place, spec in enumerate(workspace.selection.specs)
        if spec.model in unknown and spec.model in deleted
    ]
    for place in places:
        run, suffix = deleted[workspace.selection.specs[place].model], f"_{LETTERS[place]}"
        prices = {name: query[name + suffix] for name in PLACE_FIELDS if name + suffix in query}
        workspace.replaced = [*workspace.replaced, ReplacedRun(run.id, place, prices)]
        message = f"Run {run.id} was deleted, so {run.model} now uses other evidence."
        workspace.draft.problems.append(message)
    if places:
        workspace.selection = selections.unpinned(workspace.selection, deleted | stored, places)


def _from_address(query: Mapping[str, str]) -> Workspace:
    """Builds a workspace from query parameters. A bad one is skipped, with a warning."""
    selection, problems = address.from_query(query)
    draft = draft_from(query, OPENING_ASSUMPTIONS, "work")
    preset = draft.entered & set(query.get("preset", "").split(","))
    draft.entered -= preset
    draft.preset_sla = draft.assumptions.sla if "sla" in preset else None
    draft.problems += problems
    # As on the command line, traffic that is given only by the day counts by the day.
    if (
        "requests_per_day" in draft.entered
        and not {"peak_rps", "users", "traffic_by"} & query.keys()
    ):
        draft.enter(traffic_by="day")
    if "profile" in query:
        try:
            hours = saved_inputs.load_profile(library(), query["profile"])
            digest = query.get("profile_detail")
            detail = (
                saved_inputs.load_input(library(), "traffic", digest, ProfileDetail)
                if digest
                else None
            )
            draft.enter(hourly_requests=hours, profile_detail=detail)
        except InputError as error:
            draft.problems.append(str(error))
    reserved = {*address.PARAMETERS, *Assumptions.__struct_fields__, "preset", "profile"}
    extras = {
        name: text
        for name, text in query.items()
        if name not in reserved and not name.endswith(PLACE_SUFFIXES)
    }
    workspace = Workspace(selection, draft, extras)
    asks_for_users = "users" in draft.entered and query.get("traffic_by", "users") == "users"
    if asks_for_users and not draft.entered & RATE_FIELDS and not workspace.has_sessions:
        draft.problems.append(
            f"{workspace.workload.label} has no sessions, so its traffic is counted in requests."
        )
    workspace.settle_traffic()
    if any(name.endswith(PLACE_SUFFIXES) for name in query):
        workspace.settle_sla()
        draft.read_price_book(query, workspace.evidence())
    for index, place in enumerate(FIRST_TWO_LETTERS[: len(selection.specs)]):
        try:
            workspace.set_typed_capacity(index, capacity_by_place(query, place))
        except InputError as error:
            draft.problems.append(f"Ignored in the address: {error}")
    return workspace
