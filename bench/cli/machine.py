"""`sizeup serve`, `doctor`, `hosts`, `check-gpu` and `install-engine`, which are about machines."""

import os
import socket
from collections.abc import Sequence
from typing import Annotated

import typer

from bench.cli.options import Json
from bench.cli.output import print_json, print_table, say
from bench.core.errors import EngineError, InputError, check_range
from bench.health.finding import Finding


def serve(
    host: Annotated[
        str, typer.Option(help="Anywhere but loopback, visitors must sign in.")
    ] = "127.0.0.1",
    port: Annotated[int | None, typer.Option(help="[default: 8501, or the next free one]")] = None,
    public_url: Annotated[
        str | None, typer.Option(help="The address that share links start with.")
    ] = None,
) -> None:
    """Start the app."""
    from bench.core.paths import APP
    from bench.service.library import Library
    from bench.web import access

    # This is `streamlit run app.py`, after checking what that would report with a traceback.
    check_range("The port", port, 1, 65_535)
    if public_url:
        os.environ["SIZEUP_PUBLIC_URL"] = public_url
    public_url = access.public_url()
    access.operator_token()
    _check_can_listen(host, port)
    Library().revision()
    options = [f"--server.address={host}"]
    if port:
        options.append(f"--server.port={port}")
    if public_url:
        options.append(f"--server.corsAllowedOrigins={public_url}")
    from streamlit.web.cli import main as streamlit  # slow to import, so only after the checks

    streamlit(["run", str(APP), *options], prog_name="streamlit")


def _check_can_listen(host: str, port: int | None) -> None:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port or 0), family=family).close()
    except (OSError, TypeError) as error:
        raise InputError(
            f"Cannot listen on {host}: {error}. Try another --host or --port."
        ) from error


def doctor(as_json: Json = False) -> None:
    """Check the GPU, driver, engine, Hugging Face token, disk and store."""
    from bench.service import health
    from bench.service.library import Library

    _exit_with(health.doctor(Library()), as_json)


def check_gpu(
    model: Annotated[str | None, typer.Argument(help="[default: a small INT4 model]")] = None,
    as_json: Json = False,
) -> None:
    """Try the whole GPU path with a short benchmark, in a few minutes."""
    from bench.cli import foreground
    from bench.service import health
    from bench.service.library import Library

    _exit_with(health.check_gpu(Library(), model, foreground.run_order), as_json)


def _exit_with(findings: Sequence[Finding], as_json: bool) -> None:
    """Prints the findings, and exits 1 if any is a problem."""
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        for finding in findings:
            say(f"{finding.state:8}{finding.subject}: {finding.detail}")
            if finding.fix:
                say(f"{'':8}Fix: {finding.fix}")
    has_problem = any(finding.state == "problem" for finding in findings)
    raise typer.Exit(1 if has_problem else 0)


def hosts(as_json: Json = False) -> None:
    """List the Ray cluster's hosts, with their cards, engine and work."""
    from bench.core.hosts import ADDRESS_VARIABLE
    from bench.report import hosts as report
    from bench.service.hosts import survey

    cluster = survey()
    if cluster and cluster.problem:
        raise EngineError(cluster.problem)
    if as_json:
        print_json([report.host_json(host) for host in cluster.hosts] if cluster else [])
    elif cluster:
        print_table(report.table(cluster.hosts), fit=False)
    else:
        say(f"{ADDRESS_VARIABLE} names no Ray cluster, so jobs run on this machine.")


def install_engine() -> None:
    """Install vLLM in an environment of its own."""
    from bench.measure.installer import install_now

    install_now()
