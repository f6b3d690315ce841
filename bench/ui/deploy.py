"""Draws the Deploy tab, which gives the file that serves the winner or any other candidate."""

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


def deploy_tab(workspace: Workspace, decision: Decision) -> None:
    with show.catch_input_errors():
        chosen, run, options = _form(workspace, decision)
        if chosen.ruled_out:
            show.note(f"{chosen.name} {chosen.ruled_out[0].clause()}.", "warning")
        elif not decision.verdict.winner:
            show.note("The verdict names no winner, so this is only one of the candidates.")
        score = chosen.score
        evaluation_id = score.evaluation if score else None
        run = deployments.with_its_file(run, workspace.workload)
        deployment = deployments.deploy_run(library(), run, options, evaluation_id)
        show.line(deployment.summary, "reason")
        if deployment.warnings:
            show.note("\n".join(deployment.warnings), "warning")
        file_column, notes_column = st.columns([7, 5], gap="medium")
        with file_column:
            code = deployment.text
            while code.startswith("#"):  # the notes beside the file repeat this header
                code = code.partition("\n")[2]
            language = LANGUAGES[Path(deployment.file_name).suffix]
            is_long = code.count("\n") > 24
            st.code(
                code, language, wrap_lines=language != "yaml", height=480 if is_long else "content"
            )
            st.download_button(
                "Download",
                deployment.text,
                deployment.file_name,
                on_click="ignore",
                icon=":material/download:",
            )
        with notes_column:
            notes = [re.sub("`([^`]*)`", r"“\1”", note) for note in deployment.notes]
            parts = {"To use it": notes, DIFFERENCES_TITLE: deployment.differences}
            show.sections(
                [Section(title=title, points=points) for title, points in parts.items() if points]
            )
            for title, command in deployment.commands.items():
                show.line(title, "chart-title")
                st.code(command, language=None, wrap_lines=True)


def _form(workspace: Workspace, decision: Decision) -> tuple[Assessment, Run, DeployOptions]:
    """Shows the tab's controls, and returns the chosen candidate, its run and the options."""
    ranked = sorted(
        decision.ranked, key=lambda candidate: candidate.letter != decision.verdict.winner
    )
    by_run = {candidate.evidence.id: candidate for candidate in ranked}
    candidate_column, format_column, context_column, servers_column, reach_column = st.columns(5)
    with candidate_column:
        names = {run_id: candidate.name for run_id, candidate in by_run.items()}
        chosen = by_run[extras.select(workspace, "deploy_run", "Candidate", names)]
    run = deployments.run_to_serve(chosen.evidence)
    with format_column:
        file_format = cast(Format, extras.select(workspace, "deploy_format", "Format", FORMATS))
    with context_column:
        label, limits = "Context length", (int(CONTEXT.low), int(CONTEXT.high))
        context = extras.integer_box(
            workspace,
            "deploy_context",
            label,
            *limits,
            placeholder="the most that fits",
            help=CONTEXT.help,
        )
    with servers_column:
        budgeted = chosen.bill.servers
        placeholder = f"{budgeted:,}, from the budget" if budgeted else "unknown"
        # The name holds the evidence's id, so a typed number stays with its candidate.
        name = f"deploy_servers_{chosen.evidence.id}"
        servers = extras.integer_box(
            workspace, name, "Servers", 1, MOST_SERVERS, placeholder=placeholder
        )
    on_network = False
    if file_format not in ("kubernetes", "alerts"):
        with reach_column:
            on_network = (
                extras.select(workspace, "deploy_reach", "Reachable from", REACH) == "network"
            )
    # This is kept out of the address, so that no link can tick it.
    trust = deployments.may_load_code(run) and st.checkbox(
        "Trust the code that this run loads",
        key=f"trust-{chosen.evidence.id}",
    )
    assumptions = decision.question.assumptions
    return (
        chosen,
        run,
        DeployOptions(
            format=file_format,
            servers=servers or budgeted,
            max_model_len=context,
            host=EVERY_ADDRESS if on_network else None,
            sla=assumptions.sla,
            utilisation=assumptions.utilisation,
            trust_remote_code=trust,
            is_counted=not servers,
        ),
    )
