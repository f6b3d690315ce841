"""The checks of `doctor` and `check-gpu`: whether this machine can do the work."""

from bench.core.errors import CancelledError, InputError
from bench.core.hosts import ADDRESS_VARIABLE, Host, Survey, cluster_address, describe
from bench.core.workload import Upload
from bench.health.finding import Finding
from bench.health.machine import check_machine
from bench.health.models import check_catalogue
from bench.health.trial import REPORT_IT, check_trial, trial_order
from bench.jobs.queue import recover
from bench.measure import gpu
from bench.report import hosts as report
from bench.service import hosts, jobs
from bench.service.library import Library


def doctor(library: Library) -> list[Finding]:
    """Checks this machine, and each host of the cluster if one is named."""
    return [*check_machine(library.path), *_cluster_findings(hosts.survey())]


def _cluster_findings(cluster: Survey | None) -> list[Finding]:
    if cluster is None:
        return []
    if cluster.problem:
        return [Finding("Cluster", "problem", cluster.problem)]
    return [_host_finding(host) for host in cluster.hosts]


def _host_finding(host: Host) -> Finding:
    subject = f"Host {host.name}"
    detail = f"{describe(host)}; engine: {report.engine(host)}. {report.state(host)}"
    if not host.problem:
        return Finding(subject, "ok", detail)
    # A host with no GPU, such as a head that only coordinates, needs no engine.
    return Finding(subject, "problem" if host.gpus else "note", detail)


def check_gpu(library: Library, model: str | None, run: jobs.Runner) -> list[Finding]:
    """Does `doctor`'s checks, and then a short benchmark unless they found a problem.

    `run` sees that benchmark's job through.
    """
    if cluster_address():
        raise InputError(f"This checks one machine. Run it on each, without {ADDRESS_VARIABLE}.")
    findings, cards = doctor(library), gpu.visible_cards()[:1]
    if not cards:  # the first finding is about the GPU, which this check cannot do without
        findings[0] = findings[0]._replace(state="problem")
    # A model named outright is tried without a card too, as far as that goes.
    blocking = findings[1:] if model else findings
    is_blocked = any(finding.state == "problem" for finding in blocking)
    findings.append(check_catalogue())
    if is_blocked:
        return findings
    with library.open() as db:
        recover(db)
    if jobs.active(library):
        raise InputError("A job is using the GPU. Wait for it, or cancel it in the app.")
    before_gib = gpu.read_cards(cards).memory_gib
    job_id, made, problem, _ = run(trial_order(model, bool(cards)), Upload())
    log, after_gib = jobs.engine_log(library, job_id), gpu.read_cards(cards).memory_gib
    if isinstance(problem, CancelledError):
        raise problem
    if problem:
        where = f" The log is {log}." if log.exists() else ""
        return [*findings, Finding("Launch", "problem", str(problem), REPORT_IT + where)]
    left_gib = None if before_gib is None or after_gib is None else after_gib - before_gib
    return [*findings, *check_trial(made[0], log.read_text(errors="replace"), left_gib)]
