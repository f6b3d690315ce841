"""Choosing among hosts, and what is said when there is no cluster to be had."""

import subprocess
import sys

import pytest

from bench.core import catalogue
from bench.core.candidate import CandidateSpec
from bench.core.errors import InputError
from bench.core.hosts import ADDRESS_VARIABLE, Host, Survey, hosts_for
from bench.core.job_order import candidate_names
from bench.core.setups import EngineSettings, Setup
from bench.service import benchmark_plan, hosts
from bench.service.library import Library
from bench.service.resolver import Selection
from benchmarks.harness import free_port

USUAL = {"driver": "580.1", "engine_version": "0.35.0"}


def host(name, card, gpus=1, **others):
    return Host(node=name, name=name, gpus=gpus, card=f"NVIDIA GeForce {card}", **USUAL | others)


HOSTS = (
    host("a", "RTX 3090"),
    host("b", "RTX 3090", 2),
    host("c", "RTX 4090", 4),
    host("d", "RTX 3090", engine_version="0.32.0"),
    host("e", "RTX 5090", problem="No vLLM engine was found."),
)


def chosen(card=None, count=1, begun=None):
    side = CandidateSpec(model="m", gpu=card, settings=EngineSettings(tensor_parallel_size=count))
    return "".join(one.name for one in hosts_for(HOSTS, side, begun))


def test_candidates_go_to_hosts_of_one_kind_with_enough_cards():
    assert [chosen(), chosen("4090"), chosen("RTX 3090", 2), chosen(None, 4)] == [
        "ab",
        "c",
        "b",
        "c",
    ]


def test_a_run_stays_on_its_host_and_else_on_its_like():
    began = {"gpu": "NVIDIA GeForce RTX 3090", **USUAL}
    assert chosen(begun=Setup(host="b", **began)) == "b"
    assert chosen(begun=Setup(host="gone", **began)) == "ab"
    with pytest.raises(InputError, match="never pooled"):
        chosen(begun=Setup(host="gone", **began | {"driver": "570"}))


def test_a_lack_of_hardware_says_what_each_host_has():
    with pytest.raises(InputError, match=r"offer RTX 5090\. a: RTX 3090\..* e: No vLLM engine"):
        chosen("5090")


def test_one_question_can_hold_two_kinds_of_card(monkeypatch):
    monkeypatch.setenv(ADDRESS_VARIABLE, "127.0.0.1:9")
    monkeypatch.setattr(hosts, "survey", lambda: Survey(HOSTS))
    picks, api = (
        (CandidateSpec(model="qwen3-8b"), CandidateSpec(model="qwen3-8b", gpu="RTX 4090")),
        catalogue.workloads()["api"],
    )
    plan = benchmark_plan.plan(Library(), Selection(picks, "RTX 3090", api))
    assert [side.gpu for side in plan.candidates.values()] == ["RTX 3090", "RTX 4090"]
    assert (plan.result.gpu, plan.problem) == ("RTX 3090", None)
    lacking = Selection((picks[0], CandidateSpec(model="qwen3-8b", gpu="L4")), "RTX 3090", api)
    assert "can offer L4" in benchmark_plan.plan(Library(), lacking).problem
    assert (
        "can offer H100 SXM"
        in benchmark_plan.plan(Library(), Selection(picks, "H100 SXM", api)).problem
    )


def test_the_question_moves_to_a_cluster_of_cpus(monkeypatch):
    monkeypatch.setenv(ADDRESS_VARIABLE, "127.0.0.1:9")
    cpu = Host(node="a", name="a", gpus=0, card="CPU: EPYC", engine_version="0.32.0+cpu")
    monkeypatch.setattr(hosts, "survey", lambda: Survey((cpu,)))
    asked = Selection(
        (CandidateSpec(model="smollm2-135m"),), "RTX 3090", catalogue.workloads()["api"]
    )
    plan = benchmark_plan.plan(Library(), asked)
    assert (plan.result.gpu, plan.problem) == ("CPU: EPYC", None)


def test_doctor_asks_no_gpu_of_a_machine_that_only_coordinates(cli, monkeypatch):
    monkeypatch.setenv(ADDRESS_VARIABLE, "127.0.0.1:9")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(hosts, "survey", lambda: Survey((HOSTS[0], host("head", "RTX 3090", 0))))
    found = {x["subject"]: x["detail"] for x in cli("doctor", "--json").json}
    assert not {"GPU", "Driver", "Engine"} & set(found)
    assert found["Host head"].startswith("no GPU")


def test_a_job_tells_one_models_candidates_apart_by_card():
    two = EngineSettings(tensor_parallel_size=2)
    sides = [
        CandidateSpec(model="phi-4", gpu="RTX 4090"),
        CandidateSpec(model="phi-4", gpu="RTX 3090", settings=two),
    ]
    assert candidate_names([*sides, CandidateSpec(model="qwen3-8b", gpu="RTX 3090")]) == [
        "phi-4 (RTX 4090)",
        "phi-4 (2 × RTX 3090)",
        "Qwen3 8B",
    ]


def test_with_nothing_set_ray_is_never_imported(stand_in):
    program = (
        "import sys; from bench.cli import application\n"
        "for words in (['hosts'], ['doctor'], sys.argv[1:]):\n"
        "    application()(words, standalone_mode=False)\n"
        "assert 'ray' not in sys.modules"
    )
    measure = ["measure", stand_in("m"), "--workload=short", "--concurrency=1", "--requests=1"]
    done = subprocess.run([sys.executable, "-c", program, *measure], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "jobs run on this machine" in done.stdout


@pytest.mark.parametrize(
    ("address", "said"), [("local", "never starts one"), ("127.0.0.1:{}", "cannot be reached")]
)
def test_an_address_that_is_no_cluster_is_refused(cli, monkeypatch, address, said):
    monkeypatch.setenv(ADDRESS_VARIABLE, address.format(free_port()))
    for words in (["hosts"], ["measure", "mistral-7b"]):
        result = cli(*words)
        assert (result.status, said in result.err) == (2, True)


def test_a_host_with_another_sizeup_takes_no_work(monkeypatch):
    from bench.jobs.cluster import connection

    monkeypatch.setattr(connection.ray, "get", lambda *_, **__: {"sizeup": "0.0.9"})
    assert connection._told(None)["problem"].startswith("It has Sizeup 0.0.9. Install Sizeup")
