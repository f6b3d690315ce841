"""Puts a deployment's file together with its instructions and notes."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from bench import wording
from bench.core import hardware, request_body
from bench.core.note import Note, Severity, texts
from bench.deploy import alerts, clients, note_rules
from bench.deploy.compose import compose
from bench.deploy.files import commented, comments
from bench.deploy.kubernetes import kubernetes
from bench.deploy.plan import DeployPlan
from bench.deploy.script import script
from bench.deploy.systemd import systemd

WRITERS = {
    "command": script,
    "compose": compose,
    "systemd": systemd,
    "kubernetes": kubernetes,
    "alerts": alerts.alerts,
}
DIFFERENCES_TITLE = "How it differs from the server that Sizeup measured or estimated"
CHECK_TITLE = "To measure its capacity, which overloads it, run this before real traffic arrives"
STEPS_TITLE = "To use it"


class Deployment(Struct, frozen=True, kw_only=True):
    """The file that serves a run, as `text`, and what `--json` says about it."""

    run: str
    format: str
    file_name: str
    text: str
    summary: str
    measured: bool
    """Whether the command comes from a server that Sizeup measured."""
    checkpoint: str
    revision: str | None
    vllm_version: str
    max_model_len: int | None
    """The context that was asked for, or else the largest that should fit. None is unknown."""
    servers: int | None
    """None is unknown, and the file then starts one."""
    gpus_per_server: int
    url: str
    warnings: list[str]
    differences: list[str]
    notes: list[str]
    details: list[str]
    """Those of `notes` and `differences` that the command prints only when asked for everything."""
    evaluation: str | None
    """The id of the evaluation that `request` comes from."""
    request: dict[str, Any] | None
    """The body that earned the measured accuracy, with a placeholder for the input."""
    curl: str
    check: str

    def __str__(self) -> str:
        return self.text

    @property
    def commands(self) -> dict[str, str]:
        """The commands to run against the server, under their headings."""
        if self.format == "alerts":
            return {}
        first = "To try it, once it has started, which can take some minutes"
        if self.evaluation:
            first = _scored_request_title(self.evaluation)
        return {first: self.curl, CHECK_TITLE: self.check}


def _scored_request_title(evaluation: str) -> str:
    return f"To get the accuracy measured in {evaluation}, send requests like this"


def deployment(plan: DeployPlan, doubts: Sequence[Note] = ()) -> Deployment:
    """Writes the plan's file, under a heading of comments. `doubts` are further warnings."""
    run, file = plan.run, WRITERS[plan.wishes.format](plan)
    evidence = wording.source(run) + ("" if run.prediction else f", run {run.id}")
    if plan.wishes.format == "alerts":
        summary = f"Alerts for {run.model} ({evidence}) at {plan.wishes.sla.describe()}."
        warnings, differences, to_do = texts(alerts.warnings(plan)), [], []
    else:
        card = hardware.name_of(run.setup) or "unknown hardware"
        servers = "1 server" if plan.servers == 1 else f"{plan.servers:,} servers, each"
        summary = f"{run.model} ({evidence}) with vLLM {plan.version}: {servers} on {card}."
        warnings = texts([*note_rules.warnings(plan), *doubts])
        differences, to_do = list(note_rules.differences(plan)), list(note_rules.left_to_do(plan))
    minor = [note for note in (*to_do, *differences) if note.severity == Severity.LOW]
    deployed = Deployment(
        run=run.id,
        format=plan.wishes.format,
        file_name=file.name,
        text=file.body,
        summary=summary,
        measured=bool(run.setup.command),
        checkpoint=plan.recorded.checkpoint,
        revision=plan.revision,
        vllm_version=plan.version,
        max_model_len=plan.context,
        servers=plan.wishes.servers,
        gpus_per_server=plan.gpus,
        url=plan.url,
        warnings=warnings,
        differences=texts(differences),
        notes=[*file.steps, *texts(to_do)],
        details=[*file.steps, *texts(minor)],
        evaluation=plan.scored.evaluation.id if plan.scored else None,
        request=clients.scored_request(plan),
        curl=clients.first_request(plan),
        check=clients.check_command(plan),
    )
    return replace(deployed, text=_heading(plan, deployed) + file.body)


def _heading(plan: DeployPlan, deployed: Deployment) -> str:
    """Writes what someone who has only the file must know, as comments for the top of it."""
    heading = comments([deployed.summary, *(f"Warning: {text}" for text in deployed.warnings)])
    differences = [text for text in deployed.differences if text not in deployed.details]
    points = (f"- {point}" for point in (*deployed.notes, *differences))
    heading += "#\n" + comments([f"{STEPS_TITLE}:", *points])
    if deployed.evaluation and deployed.commands and not _extra_body_may_hold_secrets(plan):
        title = _scored_request_title(deployed.evaluation)
        heading += "#\n" + comments([f"{title}:"]) + commented(deployed.curl)
    return heading


def _extra_body_may_hold_secrets(plan: DeployPlan) -> bool:
    extra_bodies = [plan.run.workload.extra_body]
    if plan.task:
        extra_bodies.append(plan.task.extra_body)
    if plan.scored:
        extra_bodies.append(plan.scored.task.extra_body)
    return any(map(request_body.may_hold_secrets, extra_bodies))
