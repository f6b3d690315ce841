"""The Deploy tab: the file that serves the winner, or any other candidate."""

import re
from pathlib import Path
from typing import cast

import streamlit as st

from bench.compare.assessment import Assessment
from bench.compare.decision import Decision
from bench.core.document import Section
from bench.core.run import Run
from bench.core.setups import CONTEXT
from bench.deploy.deployment import DIFFERENCES_TITLE
from bench.deploy.files import EVERY_ADDRESS
from bench.deploy.plan import MOST_SERVERS, DeployOptions
from bench.deploy.request import Format
from bench.service import deployments
from bench.ui import extras, show
from bench.ui.server import library
from bench.ui.state import Workspace

FORMATS = {
    "command": "Command",
    "compose": "Docker Compose",
    "systemd": "systemd",
    "kubernetes": "Kubernetes",
    "alerts": "Prometheus alerts",
}
LANGUAGES = {".sh": "bash", ".service": "ini", ".yaml": "yaml"}
REACH = {"host": "Only its own host", "network": "Other machines, with a key"}


def deploy_tab(space: Workspace, decision: Decision) -> None:
    with show.bad_input():
        chosen, run, wishes = _form(space, decision)
        if chosen.ruled_out:
            show.note(f"{chosen.name} {chosen.ruled_out[0].clause()}.", "warning")
        elif not decision.verdict.winner:
            show.note("The verdict names no winner, so this is only one of the candidates.")
        score = chosen.score
        evaluation_id = score.evaluation if score else None
        found = deployments.deploy_run(library(), run, wishes, evaluation_id)
        show.line(found.summary, "reason")
        if found.warnings:
            show.note("\n".join(found.warnings), "warning")
        file, words = st.columns([7, 5], gap="medium")
        with file:
            shown = found.text
            while shown.startswith("#"):  # the page says the same beside it
                shown = shown.partition("\n")[2]
            language, is_long = LANGUAGES[Path(found.file_name).suffix], shown.count("\n") > 24
            st.code(
                shown, language, wrap_lines=language != "yaml", height=480 if is_long else "content"
            )
            st.download_button(
                "Download",
                found.text,
                found.file_name,
                on_click="ignore",
                icon=":material/download:",
            )
        with words:
            notes = [re.sub("`([^`]*)`", r"“\1”", note) for note in found.notes]
            parts = {"To use it": notes, DIFFERENCES_TITLE: found.differences}
            show.sections([Section(title=x, points=said) for x, said in parts.items() if said])
            for title, command in found.commands.items():
                show.line(title, "chart-title")
                st.code(command, language=None, wrap_lines=True)


def _form(space: Workspace, decision: Decision) -> tuple[Assessment, Run, DeployOptions]:
    ranked = sorted(decision.ranked, key=lambda x: x.side != decision.verdict.winner)
    by_run = {one.evidence.id: one for one in ranked}
    candidates, formats, contexts, counts, reaches = st.columns(5)
    with candidates:
        names = {run_id: one.name for run_id, one in by_run.items()}
        chosen = by_run[extras.choice(space, "deploy_run", "Candidate", names)]
    run = deployments.run_to_serve(chosen.evidence)
    with formats:
        form = cast(Format, extras.choice(space, "deploy_format", "Format", FORMATS))
    with contexts:
        label, limits = "Context length", (int(CONTEXT.low), int(CONTEXT.high))
        context = extras.count(
            space,
            "deploy_context",
            label,
            *limits,
            placeholder="the most that fits",
            help=CONTEXT.help,
        )
    with counts:
        budget = chosen.bill.servers
        usual = f"{budget:,}, from the budget" if budget else "unknown"
        # A typed number belongs to its candidate, as the budget's does.
        name = f"deploy_servers_{chosen.evidence.id}"
        servers = extras.count(space, name, "Servers", 1, MOST_SERVERS, placeholder=usual)
    is_open = False
    if form not in ("kubernetes", "alerts"):
        with reaches:
            is_open = extras.choice(space, "deploy_reach", "Reachable from", REACH) == "network"
    # Not in the address, so that no link can tick it.
    trust = deployments.may_load_code(run) and st.checkbox(
        "Trust the code that this run loads (--trust-remote-code)",
        key=f"trust-{chosen.evidence.id}",
    )
    given = decision.question.assumptions
    return (
        chosen,
        run,
        DeployOptions(
            format=form,
            servers=servers or budget,
            max_model_len=context,
            host=EVERY_ADDRESS if is_open else None,
            sla=given.sla,
            utilisation=given.utilisation,
            trust_remote_code=trust,
        ),
    )
