"""All that the user has entered. It follows them between pages and lives in the address bar."""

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
from bench.compare.examples import EXAMPLES, PLACEHOLDERS, START, Example
from bench.core.assumptions import (
    CAPACITY_RANGE,
    LETTERS,
    MAX_CANDIDATES,
    SIDES,
    Assumptions,
    ProfileDetail,
)
from bench.core.candidate import Candidate, CandidateSpec
from bench.core.errors import InputError
from bench.core.evidence import Evidence, Missing
from bench.core.price_keys import run_key
from bench.core.prices import HOSTED_API, PER_TOKEN
from bench.core.question import Question
from bench.core.sla import Sla, parse_sla
from bench.core.task import Task
from bench.core.trace_peaks import Peak
from bench.core.workload import Workload
from bench.formats.query import PLACE_FIELDS, capacity_by_place, capacity_to_query, to_query
from bench.service import jobs, pricing, runs, saved_inputs, scores, selections, task_choice, tasks
from bench.service.lookup import USUAL_WORKLOAD
from bench.service.resolver import Selection, gpu_for, resolve
from bench.service.task_choice import TaskChoice
from bench.service.what_if import with_peak
from bench.ui import address
from bench.ui.draft import BY_PLACE, Draft, draft_from
from bench.ui.server import library, require_operator

WANTS_FILE = "wants_file"
TASK = "task"
REPLACED = "replaced"


class Replaced(Struct, frozen=True, array_like=True):
    """A deleted run that was being compared, and that returns to its place if it is restored."""

    run_id: str
    place: int
    prices: dict[str, str]
    """Those that the address gave it, without the place's letter."""


@dataclass
class Workspace:
    selection: Selection
    draft: Draft
    extras: dict[str, str] = field(default_factory=dict)
    """Every field that is neither the question nor an assumption, as the address has it."""
    before_example: dict[str, str] | None = None
    """The address that Undo goes back to."""
    typed_capacities: dict[int, float] = field(default_factory=dict)
    """The capacities in req/s that were typed in on the Budget page, by the candidate's index."""

    @property
    def workload(self) -> Workload:
        return selections.shown_workload(self.selection, library().runs())

    @property
    def gpu(self) -> str:
        return gpu_for(self.selection, library().runs())

    @property
    def models(self) -> list[str]:
        stored = library().runs()
        return [selections.model_of(spec, stored) for spec in self.selection.specs]

    @property
    def example(self) -> Example | None:
        names = tuple(spec.model for spec in self.selection.specs[:2])
        return next((one for one in EXAMPLES.values() if one[:2] == names), None)

    @property
    def replaced(self) -> list[Replaced]:
        try:
            found = msgspec.json.decode(self.extras.get(REPLACED, "[]"), type=list[Replaced])
        except msgspec.DecodeError:
            return []
        return [one for one in found if 0 <= one.place < len(self.selection.specs)]

    @replaced.setter
    def replaced(self, value: Sequence[Replaced]) -> None:
        if value:
            self.extras[REPLACED] = msgspec.json.encode(value).decode()
        else:
            self.extras.pop(REPLACED, None)

    def _still_replaced(self, selection: Selection) -> list[Replaced]:
        """Those whose stand-ins the new question leaves alone, at their new places."""
        if (selection.gpu, selection.workload) != (self.selection.gpu, self.selection.workload):
            return []
        found = []
        for one in self.replaced:
            places = [
                n for n, x in enumerate(selection.specs) if x == self.selection.specs[one.place]
            ]
            if places:
                found.append(one if one.place in places else replace(one, place=places[0]))
        return found

    def ask(self, selection: Selection) -> None:
        """A typed capacity stays with its model, and an example's own assumptions end with it."""
        given, example = self.draft.given, self.example
        models_before = self.models
        self.replaced = self._still_replaced(selection)
        self.selection, self.before_example = selection, None
        self.extras.pop(WANTS_FILE, None)
        self._move_typed_capacities(models_before)
        if example and self.example is None:
            self.draft.preset(replace(START, sla=given.sla, peak_rps=given.peak_rps))

    def _move_typed_capacities(self, models_before: Sequence[str]) -> None:
        """Makes each typed capacity follow its model when the models change places."""
        before = self.typed_capacities
        by_model = {models_before[index]: value for index, value in before.items()}
        self.typed_capacities = {}
        for index, model in enumerate(self.models[: len(SIDES)]):
            has_stayed = model == models_before[index]
            if value := before.get(index) if has_stayed else by_model.get(model):
                self.typed_capacities[index] = value

    def type_capacity(self, index: int, capacity_rps: float | None) -> None:
        """Sets a candidate's typed capacity, or clears it with None."""
        CAPACITY_RANGE.check(capacity_rps)
        if capacity_rps is None:
            self.typed_capacities.pop(index, None)
        else:
            self.typed_capacities[index] = capacity_rps

    def ask_of_evidence(self, selection: Selection) -> None:
        """For when the user has called for this very evidence, which no typed figure may hide."""
        self.ask(selection)
        if self.draft.given.capacity_from == "typed":
            self.draft.enter(capacity_from="runs")

    def compare(self, run_ids: Sequence[str], usual_sla: Sla | None = None) -> None:
        self.ask_of_evidence(selections.selection_of_runs(run_ids[:MAX_CANDIDATES]))
        if usual_sla is not None:
            self.draft.preset(replace(self.draft.given, sla=usual_sla))

    def compare_ranked(self, sides: Sequence[Assessment]) -> None:
        """A price that a rival's source lent goes along, since that rival may be left behind."""
        self.compare([side.evidence.id for side in sides])
        for side in sides:
            price = side.prices.get("monthly")
            if price and price.origin == "stated" and not side.claims.server_price:
                self.draft.own.prices.setdefault(run_key(side.evidence), {})["monthly"] = price

    def take_workload(self, workload: Workload) -> None:
        """Another of Sizeup's own brings its usual SLA, unless the user has set one."""
        is_another = workload.name != self.workload.name
        self.ask(selections.on_workload(self.selection, library().runs(), workload))
        if is_another and not (workload.second_hand or workload.upload):
            self.draft.preset(replace(self.draft.given, sla=usual_sla(workload)))

    @property
    def has_task(self) -> bool:
        return TASK in self.extras

    def take_task(self, choice: TaskChoice | None) -> None:
        if choice is None:
            self.extras.pop(TASK, None)
            self.draft.enter(min_accuracy_pct=None, tolerated_loss_pts=None)
        elif choice == TaskChoice(choice.source) and choice.source in tasks.BUILT_IN:
            self.extras[TASK] = choice.source
        else:
            self.extras[TASK] = saved_inputs.keep(library(), TASK, choice)

    def task_choice(self) -> TaskChoice:
        name = self.extras[TASK]
        return (
            TaskChoice(name)
            if name in tasks.BUILT_IN
            else saved_inputs.kept(library(), TASK, name, TaskChoice)
        )

    def task(self) -> Task | None:
        """None too while it is not fit to be asked, which its form explains."""
        with suppress(InputError):
            return task_choice.task_of(library(), self.task_choice()) if self.has_task else None
        return None

    def take_peak(self, peak: Peak) -> None:
        given = with_peak(self.draft.given, peak)
        self.draft.enter(traffic_by="peak", peak_rps=given.peak_rps, peak_factor=given.peak_factor)

    def open_example(self, example: Example) -> None:
        before = self.query() if self.before_example is None else self.before_example
        if example.task:
            self.extras[TASK] = example.task
        elif self.example and self.example.task == self.extras.get(TASK):
            self.extras.pop(TASK, None)
        self.compare([example.a, example.b])
        self.draft.preset(example.assumptions)
        self.before_example = before

    def go_to(self, query: Mapping[str, str]) -> None:
        vars(self).update(vars(_from_address(query)))

    def await_job(self, job_id: int) -> None:
        """So that a user who comes back is shown this question, and its result."""
        saved_inputs.await_job(library(), job_id, urlencode(self.query()))

    def keep_awaited_fresh(self, query: Mapping[str, str]) -> None:
        """The result is then shown at the traffic and in the currency that were entered last."""
        if awaited := saved_inputs.awaited(library()):
            kept, entered = dict(parse_qsl(awaited[1])), self.draft.entered - {"sla"}
            fresh = kept | {x: text for x, text in query.items() if x in (*entered, "profile")}
            if "preset" in kept:
                fresh["preset"] = ",".join(x for x in kept["preset"].split(",") if x not in entered)
            if fresh != kept:
                saved_inputs.await_job(library(), awaited[0], urlencode(fresh))

    def candidates(self) -> list[Candidate]:
        """Returns the selected candidates with their evidence, before any price or score."""
        selection, sla = self.selection, self.draft.given.sla
        key = ("candidates", library().revision(), selection, sla)
        return library().remember(key, lambda: resolve(library(), selection, sla))

    def evidence(self) -> list[Evidence]:
        return [candidate.evidence for candidate in self.candidates()]

    def missing(self) -> list[Missing]:
        """Returns what stands in the way of a verdict: the candidates that have no evidence."""
        return [evidence for evidence in self.evidence() if isinstance(evidence, Missing)]

    def question(self) -> Question:
        """Returns the priced and scored question. It can be decided only if nothing is missing."""
        draft, candidates = self.draft, self.candidates()
        question = pricing.question_of(library(), candidates, draft.given, draft.own, PLACEHOLDERS)
        return scores.with_scores(library(), question, self.task())

    def query(self) -> dict[str, str]:
        draft, given = self.draft, self.draft.given
        query = {} if self.selection == address.OPENING else address.to_query(self.selection)
        assumed = to_query(given, START, always=draft.entered)
        if preset := [name for name in assumed if name not in draft.entered]:
            assumed["preset"] = ",".join(preset)
        if given.hourly_requests:
            assumed["profile"] = saved_inputs.keep_profile(library(), given.hourly_requests)
        if given.profile_detail:
            assumed["profile_detail"] = saved_inputs.keep(
                library(), "traffic", given.profile_detail
            )
        if draft.own.prices or draft.own.scores:
            assumed |= draft.by_place(self.evidence())
        for index, capacity_rps in self.typed_capacities.items():
            assumed |= capacity_to_query(capacity_rps, LETTERS[index])
        return query | assumed | self.extras


def usual_sla(workload: Workload) -> Sla:
    return START.sla if workload.name == USUAL_WORKLOAD else parse_sla(workload.sla)


def came_back() -> bool:
    """Whether Back or Forward caused this rerun. At other times the address may lag behind."""
    context = get_script_run_ctx()
    return bool(context and context.is_history_navigation)


def workspace() -> Workspace:
    require_operator()
    query = st.query_params.to_dict()
    if "workspace" not in st.session_state:
        awaited = None if query or st.session_state.path else saved_inputs.awaited(library())
        if awaited and jobs.get(library(), awaited[0]).state == "cancelled":
            awaited = None
        st.session_state.workspace = _from_address(
            dict(parse_qsl(awaited[1])) if awaited else query
        )
    found: Workspace = st.session_state.workspace
    if came_back() and query != found.query():
        found.go_to(query)
    _drop_erased(found)
    _bring_back_restored(found)
    _replace_deleted(found, query)
    return found


def _drop_erased(space: Workspace) -> None:
    """Takes a task or a workload out of the question once its file has been erased."""
    task, workload = space.extras.get(TASK), space.selection.workload
    if task and task not in tasks.BUILT_IN and not saved_inputs.has_upload(library(), task):
        space.take_task(None)
        space.draft.problems.append("The task is no longer in the store, so it is left out.")
    if not (workload and workload.upload) or saved_inputs.has_upload(library(), workload.upload):
        return
    # Runs from a bundle can be compared without their file.
    if all(run.workload.upload != workload.upload for run in library().runs().values()):
        space.selection = space.selection._replace(workload=None)
        space.draft.problems.append(
            f"{workload.label} is no longer in the store, so the workload is now "
            f"{space.workload.label}."
        )


def _bring_back_restored(space: Workspace) -> None:
    """Puts each restored run back in the place that it had before it was deleted."""
    stored = library().runs()
    for one in (one for one in space.replaced if one.run_id in stored):
        space.replaced = [other for other in space.replaced if other != one]
        if space.models[one.place] == stored[one.run_id].model:
            space.selection = space.selection.with_spec(one.place, CandidateSpec(model=one.run_id))
            prices = {f"{name}_{LETTERS[one.place]}": text for name, text in one.prices.items()}
            space.draft.read_places(prices, space.evidence())


def _replace_deleted(space: Workspace, query: Mapping[str, str]) -> None:
    """The best evidence for the same set-up takes a deleted run's place."""
    stored, models = library().runs(), selections.choices(library()).models
    unknown = [
        x.model for x in space.selection.specs if x.model not in stored and x.model not in models
    ]
    deleted = {run.id: run for run in runs.in_the_bin(library())} if unknown else {}
    places = [
        n for n, x in enumerate(space.selection.specs) if x.model in unknown and x.model in deleted
    ]
    for place in places:
        run, ending = deleted[space.selection.specs[place].model], f"_{LETTERS[place]}"
        prices = {x: query[x + ending] for x in PLACE_FIELDS if x + ending in query}
        space.replaced = [*space.replaced, Replaced(run.id, place, prices)]
        said = f"Run {run.id} was deleted, so {run.model} now uses other evidence."
        space.draft.problems.append(said)
    if places:
        space.selection = selections.unpinned(space.selection, deleted | stored, places)


def _from_address(query: Mapping[str, str]) -> Workspace:
    selection, problems = address.from_query(query)
    draft = draft_from(query, START, "work")
    draft.entered -= set(query.get("preset", "").split(","))
    draft.problems += problems
    if "profile" in query:
        try:
            hours, digest = (
                saved_inputs.kept_profile(library(), query["profile"]),
                query.get("profile_detail"),
            )
            detail = (
                saved_inputs.kept(library(), "traffic", digest, ProfileDetail) if digest else None
            )
            draft.enter(hourly_requests=hours, profile_detail=detail)
        except InputError as error:
            draft.problems.append(str(error))
    if draft.given.api_input_price is not None or draft.given.api_output_price is not None:
        placeholders = PLACEHOLDERS.prices[HOSTED_API]
        api = {
            f"api_{kind}_price": placeholders[kind].money.amount
            for kind in PER_TOKEN
            if f"api_{kind}_price" not in query
        }
        draft.given = replace(draft.given, **api, api_basis="a placeholder price" if api else "")
    taken = {*address.PARAMETERS, *Assumptions.__struct_fields__, "preset", "profile"}
    extras = {x: text for x, text in query.items() if x not in taken and not x.endswith(BY_PLACE)}
    space = Workspace(selection, draft, extras)
    if any(name.endswith(BY_PLACE) for name in query):
        draft.read_places(query, space.evidence())
    for index, place in enumerate(SIDES):
        try:
            space.type_capacity(index, capacity_by_place(query, place))
        except InputError as error:
            draft.problems.append(f"Ignored in the address: {error}")
    return space
