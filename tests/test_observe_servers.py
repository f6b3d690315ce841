"""`observe` on servers' /metrics pages."""

import base64
import json
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

import sizeup
from bench.observe.pages import read_page
from bench.store.runs import add_run
from benchmarks.harness import free_port
from tests.helpers import one_line, searched
from tests.observed import QUICK, busy_page, metrics_server, page_of, steady_readings

BRIEFLY = ("--seconds", 3)


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda *arguments, **more: stack.enter_context(metrics_server(*arguments, **more))


def observed(cli, *arguments):
    result = cli("observe", *arguments, *BRIEFLY, "--json")
    assert result.status == 0, result.err
    return result.json


def test_it_learns_the_traffic_and_only_reads(cli, serve):
    first, second = (serve(busy_page(seed=n), root=QUICK.checkpoint) for n in range(2))
    same_again = first.url.replace("127.0.0.1", "localhost")
    said = observed(cli, f"{first.url}/metrics", f"{second.url}/v1", same_again, "--gpu", "H100")
    assert (said["replicas"], said["model"], said["meets_sla"]) == (2, "Llama 3.1 8B", True)
    assert said["average_rps"] == pytest.approx(120, rel=0.2)
    assert said["peak_rps"] == pytest.approx(said["average_rps"])
    assert (said["input_tokens"], said["output_tokens"]) == pytest.approx((100, 20), rel=0.1)
    assert said["prefix_cache_hit_rate"] == pytest.approx(0.4, abs=0.03)
    assert said["headroom_pct"] == pytest.approx(
        100 * (1 - said["peak_rps"] / 2 / said["capacity_rps"]["value"])
    )
    # Three seconds show no growth, and no day's peak.
    assert (said["growth_pct"], said["full_on"], said["to_remove"]) == (None, None, None)
    assert "your real peak may be higher" in said["verdict"]
    assert {method for method, _ in first.seen + second.seen} == {"GET"}
    assert {path for _, path in first.seen + second.seen} == {"/metrics", "/v1/models", "/version"}
    (stored,) = cli("runs", said["run"], "--json").json
    assert stored["source"] == "observed"


def test_python_gives_typed_figures(serve):
    found = sizeup.open().observe(serve(busy_page()).url, seconds=3, sla=QUICK.sla_text)
    assert (found.replicas, found.meets_sla, found.run.source) == (1, True, "observed")
    assert found.capacity_rps == found.run.capacity_rps
    assert found.capacity_rps.value > found.peak_rps
    assert str(found.comparison.verdict) == found.verdict == found.to_dict()["verdict"]


def test_each_data_parallel_engine_is_a_replica_and_several_models_need_a_choice(cli, serve):
    pages = [busy_page(engine=0), busy_page(seed=1, engine=1), busy_page(20, model="other")]
    url = serve(lambda at_s: "".join(page(at_s) for page in pages)).url
    refused = cli("observe", url, *BRIEFLY)
    assert refused.status == 2
    assert all(word in refused.err for word in ("chat", "other", "--model"))
    said = observed(cli, url, "--model", "chat")
    assert (said["replicas"], said["average_rps"]) == (2, pytest.approx(120, rel=0.2))


def test_older_names_with_underscores_read_alike(cli, serve):
    def older(at_s):
        text = busy_page(prefix="vllm_")(at_s).replace("vllm_kv_cache", "vllm_gpu_cache")
        text = text.replace("vllm_inter_token_latency", "vllm_time_per_output_token")
        lines = [line for line in text.splitlines() if "vllm_request_time_per_output" not in line]
        queries = [
            x.replace("prompt_tokens_total", "gpu_prefix_cache_queries_total")
            for x in lines
            if "prompt_tokens_total" in x
        ]
        text = "\r\n".join([*lines, *queries, ""])
        return text.replace("prompt_tokens_cached_total", "gpu_prefix_cache_hits_total")

    said = observed(cli, serve(older).url)
    assert said["prefix_cache_hit_rate"] == pytest.approx(0.4, abs=0.03)
    assert said["capacity_rps"]["value"] > 60
    assert said["meets_sla"] is None
    assert "no histogram for p99 TPOT" in said["verdict"]


def test_a_restart_and_a_gap_make_no_false_peak(cli, serve):
    page, readings = busy_page(), steady_readings(60)

    def restarting(at_s):
        if at_s < 1.5:
            return page(at_s + 12)
        return 503 if at_s < 2.5 else page_of(readings[int((at_s - 2.5) * 20)])

    said = cli("observe", serve(restarting).url, "--seconds", 5, "--json").json
    assert 35 < said["peak_rps"] < 75
    assert said["capacity_rps"]["value"] > 60
    assert "The time around 1 restart was left out." in said["warnings"]


def test_an_address_that_leads_to_several_replicas_is_refused(cli, serve):
    page = busy_page()
    url = serve(lambda at_s: page(at_s + 10 * (round(at_s) % 2))).url
    result = cli("observe", url, "--seconds", 6)
    assert (result.status, "load balancer" in result.err) == (2, True)


def test_an_idle_server_gets_no_capacity_but_says_what_it_has_served(cli, serve):
    url = serve(lambda _: page_of(steady_readings(60)[-1])).url
    said = cli("observe", url, "--seconds", 1, "--json").json
    assert [said[key] for key in ("run", "capacity_rps", "headroom_pct", "full_on")] == [None] * 4
    assert (said["average_rps"], said["input_tokens"]) == (0, pytest.approx(100, rel=0.1))
    text = one_line(cli("observe", url, "--seconds", 1).out)
    assert "capacity is unknown" in text
    assert "ten minutes at half of a replica's capacity" in text


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ("<html>Welcome</html>", "is not vLLM's page of metrics"),
        ("llamacpp:prompt_tokens_total 5\n", "is not vLLM's page of metrics"),
        ('prometheus_build_info{version="3.1"} 1\n', "observe --prometheus URL"),
        ('vllm:time_to_first_token_seconds_count{model_name="m"} 1\n', "lacks vllm:prompt_tokens"),
        ('vllm:prompt_tokens_total{model_name="m"} many\n', "not in Prometheus's format"),
        (404, "answered HTTP 404"),
        (403, "--auth-env"),
        (302, "redirects"),
    ],
)
def test_a_page_that_is_not_vllms_is_refused_at_once(cli, serve, page, cause):
    server = serve(lambda _: page)
    result = cli("observe", server.url)
    assert (result.status, cause in one_line(result.err), len(server.seen)) == (2, True, 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "Give either"),
        (("URL", "--prometheus", "URL"), "Give either"),
        (("URL", "--since", "3d"), "without --prometheus"),
        (("--prometheus", "URL", "--seconds", 5), "--seconds cannot be used"),
        (("--prometheus", "URL", "--since", "fortnight"), "such as 14d"),
        (("--prometheus", "URL", "--label", "prod"), "NAME=VALUE"),
        (("URL", "--sla", "fast"), "SLA"),
        (("URL", "--gpu", "Voodoo 2"), "not a GPU"),
        (("URL", "--price", -1), "price"),
        (("URL", "--export", "report.doc"), ".html"),
        (("URL", "--auth-env", "hunter2"), "is not set"),
        (("http://me:hunter2@127.0.0.1:1",), "--auth-env"),
    ],
)
def test_bad_options_are_refused_before_anything_is_read(cli, serve, arguments, cause):
    server = serve(busy_page())
    result = cli("observe", *(server.url if each == "URL" else each for each in arguments))
    assert (result.status, cause in one_line(result.err), server.seen) == (2, True, [])
    assert "hunter2" not in result.err


def test_a_server_that_is_down_is_named(cli):
    result = cli("observe", f"127.0.0.1:{free_port()}")
    assert (result.status, "Cannot reach" in result.err) == (2, True)


@pytest.mark.parametrize("secret", ["token-of-the-team", "me:open sesame"])
def test_no_credential_or_address_is_stored_or_shared(
    cli, serve, store, monkeypatch, tmp_path, secret
):
    monkeypatch.setenv("THE_LOGIN", secret)
    encoded = base64.b64encode(secret.encode()).decode()
    header = f"Basic {encoded}" if ":" in secret else f"Bearer {secret}"
    server = serve(busy_page(model="/srv/private/llm"), header)
    exports = [word for kind in ("html", "json") for word in ("--export", tmp_path / f"a.{kind}")]
    said = observed(cli, server.url, "--auth-env", "THE_LOGIN", "--share", *exports)
    files = [*tmp_path.glob("a.*"), *tmp_path.glob(f"{store.name}*")]
    kept = json.dumps(said).encode() + b"".join(x.read_bytes() for x in files if x.is_file())
    for private in (
        secret,
        encoded,
        "THE_LOGIN",
        f":{server.server_port}/",
        server.url,
        "/srv/private",
    ):
        assert private.encode() not in kept


def test_only_failures_count_among_the_reasons_for_finishing():
    lines = [
        f'vllm:request_success_total{{finished_reason="{x}"}} {n}'
        for n, x in enumerate(("stop", "error", "length"), 1)
    ]
    page = read_page("\n".join([*lines, "vllm:time_to_first_token_seconds_count 6", ""]))
    assert page.models[""][()]["request_success_total", None] == 2


def test_the_sla_of_the_models_benchmark_is_the_default(cli, serve, db):
    benchmark = replace(searched(model="Llama 3.1 8B"), created_at=datetime.now(UTC))
    add_run(db, benchmark)
    server = serve(busy_page(), root=QUICK.checkpoint)
    assert observed(cli, server.url)["sla"] == str(benchmark.searched_sla)
