"""Other tools' files as their users keep them: what is read, kept apart, skipped and named."""

import json
from pathlib import Path
from unittest.mock import Mock

import pytest

import sizeup
from bench import wording
from bench.compare.best_run import by_set_up, on_workload
from bench.core import catalogue, hardware
from bench.core.errors import InputError
from bench.core.matching import not_like_for_like
from bench.core.model_shape import GIB
from bench.core.setups import EngineSettings
from bench.core.sla import parse_sla
from bench.formats import checkpoints
from bench.formats.importing import File, files_under, read_files, runs_of
from bench.memory.subject import at_precision, find_card, find_subject
from bench.report.step_details import environment_table, steps_table
from bench.service import runs
from bench.service.library import Library
from bench.stats.capacity import capacity
from tests import result_files as made
from tests.test_import import encoded, one, read

CASES = Path(__file__).parent / "cases"
PRINTED = (CASES / "results/printed-result.txt").read_text()


def case(*names, model=None, gpu=None, workload=None):
    found = read_files(files_under([CASES / "results" / name for name in names]))
    return runs_of(found, model, gpu, workload), found


def dropped(files, model=None):
    found = read_files(File(name, encoded(content), True) for name, content in files.items())
    return runs_of(found, model, None), found


def sglang(clients=8, tag=None, **server):
    info = {"model_path": "org/alpha"} | server
    return made.SGLANG | {"max_concurrency": clients, "tag": tag, "server_info": info}


def test_four_cards_are_not_one_and_deployments_stay_apart():
    found, _ = case("two-deployments.json", "one-l40s.json")
    by_variant = {run.setup.variant: run for run in found}
    assert {
        name: (hardware.name_of(run.setup), [s.latency_ms["ttft"]["p99"] for s in run.steps])
        for name, run in by_variant.items()
    } == {
        "plain": ("4 × L40S", [100, 900]),
        "cached": ("4 × L40S", [90, 200]),
        None: ("L40S", [100]),
    }
    unlike = not_like_for_like(by_variant["plain"], by_variant[None])
    assert "GPU (4 × L40S against L40S)" in wording.differences(unlike)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *[
            (name, 4)
            for name in ("4xL40S", "4 X L40S", "4×L40S", "L40S x 4", "L40Sx4", "L40S (x4)")
        ],
        *[(name, None) for name in ("RTX 3090", "4090", "MI300X", "H100 PCIe x16", "7900 XTX")],
        ("7900XTX", None),
    ],
)
def test_a_count_of_cards_is_read_however_it_is_spelt(name, count):
    assert hardware.split(name) == (count, "L40S" if count else name)


@pytest.mark.parametrize(
    ("content", "gpu", "named"),
    [
        (made.vllm_serve(gpu="4xA10"), "L4", "4 × L4"),
        (made.vllm_serve(), "2xL4", "2 × L4"),
        (made.vllm_serve(gpu_count="2"), "L4", "2 × L4"),
        (made.vllm_serve(tp="2", pp="2"), "L4", "4 × L4"),
        (made.vllm_serve(prefill_replicas="1", decode_replicas="2"), "L4", "3 × L4"),
        (sglang(tp_size=2, dp_size=4), "L4", "8 × L4"),
        (sglang(tp_size=8, dp_size=8, enable_dp_attention=True), "L4", "8 × L4"),
        (sglang(prefill=[{"tp_size": 2}], decode=[{"tp_size": 1}]), "L4", "3 × L4"),
        (sglang(prefill=[{"tp_size": 1}], decode=[{"tp_size": 1}]), "1 × L4", "L4"),
        ("model,gpu,throughput\nm,8xL4,5\n", None, "8 × L4"),
    ],
)
def test_naming_the_card_keeps_the_count(content, gpu, named):
    (run,) = read({"f": content}, gpu=gpu)
    assert hardware.name_of(run.setup) == named


def test_aiperfs_table_of_gpus_does_not_hide_its_results():
    (run,), _ = case("aiperf-gpu-table", model="m")
    (step,) = run.steps
    assert (step.latency_ms["ttft"]["p99"], step.throughput_rps) == (450, 2.5)
    gpus = "\nEndpoint,GPU_Index,GPU_Name,GPU_UUID,Metric,avg\nh:1,0,L4,GPU-1,Power (W),70\n"
    assert one(made.AIPERF_CSV + gpus) == one(made.AIPERF_CSV)


def test_inference_perfs_prometheus_report_is_skipped():
    (run,), found = case("inference-perf-with-prometheus", model="m")
    assert [step.rate for step in run.steps] == [2]
    (cause,) = found.causes.values()
    assert "stage_0_prometheus_metrics.json" in cause
    assert "Prometheus report" in cause


@pytest.mark.parametrize("model", [None, "mine"])
def test_a_users_own_summary_adds_no_steps(model):
    (run,), found = case("folder-with-own-summary", model=model)
    assert [step.throughput_rps for step in run.steps] == [6, 1.98]
    assert [Path(name).name for name in found.skipped] == ["summary.csv"]


def test_only_a_table_that_repeats_the_saved_results_is_skipped():
    files = {
        "a.json": made.vllm_serve(),
        "same.csv": "rate,req/s,TTFT p99 (ms)\n4,4.0,90\n",
        "other.csv": "rate,req/s,TTFT p99 (ms)\n4,4.0,70\n",
    }
    found, understood = dropped(files, "org/alpha")
    assert (len(found), understood.skipped) == (2, ["same.csv"])
    assert "other.csv does not name its model" in dropped(files)[1].causes["other.csv"]


def test_a_limit_on_clients_is_shown_beside_the_rate():
    (run,), _ = case("rate-and-cap")
    assert [row[0] for row in steps_table(run, None).rows] == [
        f"16 req/s from at most {clients}" for clients in ("1 client", "8 clients", "32 clients")
    ]


def test_a_tag_that_holds_the_load_does_not_split_a_sweep():
    (run,), _ = case("sglang-tag-holds-load", gpu="L40S")
    assert [step.concurrency for step in run.steps] == [1, 8, 32]
    shown = dict(environment_table(run).rows)
    assert [shown[x] for x in ("Engine", "Precision", "GPU", "Settings", "Variant")] == [
        *("sglang 0.5.0", "fp8", "4 × L40S", "4 GPUs", "base")
    ]


@pytest.mark.parametrize(
    ("tags", "variants"),
    [
        (["8", "16"], {None}),
        (["a-conc8-n100", "a-conc16-n100"], {"a"}),
        (["tp8", "tp16"], {"tp8", "tp16"}),
        (["tp_8", "tp_16"], {"tp_8", "tp_16"}),
        (["trial_8", "trial_8"], {"trial_8"}),
        (["old_c8", "new_c16"], {"old_c8", "new_c16"}),
    ],
)
def test_only_the_load_is_taken_out_of_a_tag(tags, variants):
    found = read({"f": [sglang(n, tag) for n, tag in zip((8, 16), tags, strict=True)]})
    assert ({run.setup.variant for run in found}, len(found)) == (variants, len(variants))


@pytest.mark.parametrize(
    "change",
    [
        {"version": "0.5.1"},
        {"quantization": "fp8"},
        {"quantization": "modelopt_fp4"},
        {"tp_size": 2},
        {"dp_size": 2},
        {"max_running_requests": 64},
        {"disable_radix_cache": True},
        {"attention_backend": "triton"},
    ],
)
def test_set_ups_are_never_pooled_even_at_different_loads(change):
    usual = {"version": "0.5.0", "attention_backend": "fa3"}
    first, second = read({"f": [sglang(1, **usual), sglang(8, **usual | change)]})
    assert first.setup != second.setup


def test_an_authors_own_field_is_named_and_splits_a_repeated_load():
    lines = [made.vllm_serve(rate, router=name) for name in "ab" for rate in (2, 4)]
    found = read({"f": lines})
    assert [(x.setup.variant, len(x.steps)) for x in found] == [("router a", 2), ("router b", 2)]
    assert found[0].warnings == ("Sizeup did not use these fields of the files: router (a).",)
    assert len(read({"f": [made.vllm_serve(rate, job=f"x{rate}") for rate in (2, 4)]})) == 1


def test_a_router_names_the_model_of_its_servers():
    (run,), _ = case("sglang-router.jsonl")
    assert run.model == "acme/toy-7b"


def test_files_without_a_model_are_told_apart_by_their_names():
    found, _ = case("throughput-two-models", model="m")
    assert {x.setup.variant: round(x.steps[0].throughput_rps, 2) for x in found} == {
        "large": 0.71,
        "small": 2.5,
    }
    assert len(by_set_up(found)) == 2


def test_a_printed_result_is_one_step():
    (run,), _ = case("printed-result.txt", model="m")
    (step,) = run.steps
    assert (step.requests, step.throughput_rps, step.output_tokens_per_s) == (200, 2, 200)
    assert (step.input_tokens, step.output_tokens) == (200, 100)
    assert step.latency_ms == {"ttft": {"p50": 50, "p99": 100}}
    assert one(PRINTED.replace(" ", "\u00a0")).steps == run.steps


def test_a_log_gives_each_block_its_own_model_and_load():
    log = "".join(
        f"Namespace(served_model_name=None, model='org/beta', num_prompts=210)\n"
        f"Traffic request rate: {rate}\nMaximum request concurrency: {clients}\n"
        f"100%|###| 200/200 [01:40<00:00]\n{PRINTED}{'=' * 50}\n"
        for rate, clients in (("inf", 8), ("2.0", None))
    )
    (run,) = read({"f": log}, None)
    assert run.model == "org/beta"
    assert [(s.rate, s.concurrency, s.failed) for s in run.steps] == [(None, 8, 10), (2, None, 10)]


def test_logs_beside_saved_results_add_nothing():
    saved = made.vllm_serve(2, p99=100, median_ttft_ms=50.004)
    files = {"r.json": saved, "r.log": PRINTED, "warm.log": PRINTED.replace("50.0", "70.0")}
    found, understood = dropped(files)
    assert [run.id for run in found] == [one(saved).id]
    assert understood.skipped == ["r.log", "warm.log"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PRINTED.replace("50.0", "1,250"), "f, line 8: '1,250' is not a number"),
        (PRINTED.replace("P99 TTFT (ms)", "P99 TTFT (s)"), r"f, line 9: P99 TTFT \(s\) is not in"),
        (PRINTED[:150], "f, line 1: the printed result has no line for “Request throughput”"),
        (made.vllm_serve(duration="N/A"), "f, line 1: duration does not hold"),
        (made.vllm_serve(tokens_in=10**7), "f: a request's tokens"),
        (made.vllm_serve(gpu_count="two"), "f, line 1: gpu_count is 'two'"),
    ],
)
def test_a_bad_figure_is_refused_with_its_place(content, message):
    with pytest.raises(InputError, match=message):
        one(content)


def test_inference_perfs_newer_name_for_prompt_lengths_is_read():
    report = made.inference_perf()
    report["successes"]["prompt_tokens"] = {"total": 30_000, "mean": 300}
    assert one(report).workload.input_tokens == 300


def test_a_trace_has_no_rate():
    run = one(made.SGLANG | {"request_rate": "trace"})
    assert (run.steps[0].rate, run.steps[0].throughput_rps) == (None, 4)
    assert "trace" in run.warnings[0]


def test_a_ramp_is_not_a_steady_step():
    ramp = {"ramp_up_strategy": "linear", "ramp_up_start_rps": 1, "ramp_up_end_rps": 20}
    ramped, steady = read({"a": made.vllm_serve(8, **ramp), "b": made.vllm_serve()})
    assert "from 1 to 20 req/s" in ramped.warnings[0]
    sla = parse_sla("ttft:p99<=100ms")
    assert [capacity(run, sla).value for run in (ramped, steady)] == [None, 4]


def test_bursty_arrivals_are_named_and_kept_from_poisson_ones():
    bursty, usual = read({"a": made.vllm_serve(2, burstiness=0.2), "b": made.vllm_serve()})
    assert ("burstier" in bursty.warnings[0], usual.warnings) == (True, ())


def test_a_fork_without_token_totals_is_read():
    result = {"completed": 90, "duration": 30, "request_throughput": 3, "median_ttft_ms": 40}
    (step,) = one(result).steps
    assert (step.throughput_rps, step.output_tokens, step.median_ms("ttft")) == (3, None, 40)


def test_bad_files_among_good_ones_are_skipped_with_their_causes(cli, tmp_path):
    folder = tmp_path / "results"
    folder.mkdir()
    bad = {"cut.json": b'{"cut', "empty.csv": b"", "old.xlsx": b"PK\x03\x04", "notes.txt": b"hi"}
    for name, data in (bad | {"a.json": encoded(made.vllm_serve())}).items():
        (folder / name).write_bytes(data)
    for paths in ([folder], sorted(folder.iterdir())):
        result = cli("import", *paths, "--json")
        assert (result.status, len(result.json)) == (0, 1)
        assert all(f"Skipped: {folder / name}" in result.err for name in bad)
        assert "cut.json, line 1: not valid JSON" in result.err
    assert cli("import", folder / "cut.json").status == 2
    assert cli("import", folder, folder / "absent.json").status == 2
    (folder / "a.json").unlink()
    assert "not valid JSON" in cli("import", folder).err


def test_a_named_workload_ranks_with_its_own_unless_the_lengths_contradict_it():
    def named(content, workload):
        return runs_of(read_files([File("f", encoded(content))]), "m", None, workload)[0]

    api = catalogue.workloads()["api"]
    fitting = named(made.vllm_serve(tokens_in=250, total_output_tokens=12_800), "API serving")
    unstated, shorter = named(made.AIPERF_CSV, "api"), named(made.vllm_serve(), "api")
    offline = named(made.VLLM_THROUGHPUT, "api")
    assert on_workload([fitting, unstated, shorter, offline], api) == [fitting, unstated]
    assert (shorter.workload.name, fitting.warnings) == ("imported", ())
    assert "200 in, 50 out, and that workload's are 256 in, 128 out" in shorter.warnings[0]
    assert "250 a request" in offline.warnings[0]


def test_both_fronts_name_the_workload_and_say_what_was_there(cli, tmp_path):
    short, long = tmp_path / "short.json", tmp_path / "long.json"
    short.write_text(json.dumps(made.vllm_serve()))
    long.write_text(json.dumps(made.vllm_serve(tokens_in=900)))
    (first,) = cli("import", short, "--workload", "Tickets", "--json").json
    assert (first["workload"]["title"], first["already_here"]) == ("Tickets", False)
    again = cli("import", short, "--workload", "tickets", "--preview")
    assert f"Already in the store: {first['id']}" in again.err
    assert "does not count as Tickets" in cli("import", long, "--workload", "tickets").err
    assert sizeup.open().import_(short, workload="tickets").already_here == [first["id"]]


def test_what_the_first_release_read_rightly_is_not_added_again(tmp_path):
    (run,), _ = case("one-l40s.json")
    assert run.id == "other-7b-e209fe1d"
    library, path = Library(), tmp_path / "r.jsonl"
    path.write_bytes(encoded(sglang(version="0.5.0", tp_size=1)))
    without_version = one(sglang())
    runs.add(library, [without_version])
    found = runs.import_files(library, [path], None, None, False)
    assert (found.added, found.already_here) == ([], [without_version.id])


@pytest.mark.parametrize("name", ["", "config.json"])
def test_quantisation_in_a_side_file_is_read(name):
    subject = find_subject(str(CASES / "models/fp8-side-file" / name), None)
    assert subject.precision == "fp8"
    assert subject.shape.weight_bytes(subject.bits) / GIB == pytest.approx(14, abs=0.5)
    settings, card = EngineSettings(max_model_len=4096), find_card("RTX 4090")
    assert subject.fit_on(card, settings).fits
    assert not at_precision(subject, "16-bit").fit_on(card, settings).fits


@pytest.mark.parametrize(
    ("side", "message"),
    [('{"quantization": {"quant_algo": "INT2_NEW"}}', "not understood"), ("{", "hf_quant_config")],
)
def test_a_side_file_that_is_not_understood_never_passes_for_16_bit(tmp_path, side, message):
    (tmp_path / "config.json").write_bytes(
        (CASES / "models/fp8-side-file/config.json").read_bytes()
    )
    (tmp_path / "hf_quant_config.json").write_text(side)
    with pytest.raises(InputError, match=message):
        find_subject(str(tmp_path), None)


def test_a_side_file_is_fetched_from_the_hub(tmp_path, monkeypatch):
    def download(_, file, **__):
        (tmp_path / file).write_bytes((CASES / "models/fp8-side-file" / file).read_bytes())
        return tmp_path / file

    monkeypatch.setattr(checkpoints.hub, "get_hf_file_metadata", Mock())
    monkeypatch.setattr(checkpoints.hub, "hf_hub_download", download)
    no_headers = Mock(return_value=Mock(files_metadata={}))
    monkeypatch.setattr(checkpoints.hub, "get_safetensors_metadata", no_headers)
    assert find_subject("acme/toy-14b", None).precision == "fp8"


def test_the_command_pasted_after_a_printed_result_names_the_model(cli):
    result = cli("import", CASES / "results/command-after-block.txt", "--gpu", "3090", "--preview")
    assert (result.status, "acme/toy-7b" in result.out) == (0, True)


@pytest.mark.parametrize("layout", ["{0}{block}{1}{block}", "{block}{0}{block}{1}"])
def test_each_printed_result_takes_its_own_commands_model(layout):
    block = (CASES / "results/command-after-block.txt").read_text().partition("vllm")[0]
    commands = (
        "$ vllm bench serve \\\n  --model='acme/a' \\\n  --request-rate 2\n",
        "python -m sglang.bench_serving --model acme/b --request-rate $RATE\n",
    )
    found, _ = dropped({"log.txt": layout.format(*commands, block=block)})
    assert sorted(run.model for run in found) == ["acme/a", "acme/b"]
