import io
import json

import openpyxl
import pytest

from bench.compare.decision import decide
from bench.core.errors import InputError
from bench.core.sla import parse_sla
from bench.formats.importing import File, read_files, runs_of
from bench.formats.results.plain_table import TEMPLATE
from bench.stats.capacity import capacity
from bench.stats.percentiles import latency_bounds
from tests import result_files as made
from tests.helpers import question_on


def encoded(content):
    if isinstance(content, list):
        content = "\n".join(map(json.dumps, content))
    if isinstance(content, dict):
        content = json.dumps(content)
    return content if isinstance(content, bytes) else content.encode()


def read(files, model="org/alpha", gpu=None):
    return runs_of(
        read_files(File(name, encoded(content)) for name, content in files.items()), model, gpu
    )


def one(content):
    (run,) = read({"f": content})
    return run


@pytest.mark.parametrize(
    ("content", "rate", "medians"),
    [
        (made.vllm_serve(), 4, (40, 10, None)),
        (made.vllm_serve("inf", request_throughput=4, median_e2el_ms=530), None, (40, 10, 530)),
        (made.SGLANG, None, (40, None, 530)),
        (made.guidellm(old=True), 4, (40, 10, 530)),
        (made.guidellm(old=False), 4, (40, 10, 530)),
        (made.aiperf(old=True), 4, (40, 10, 530)),
        (made.aiperf(old=False), 4, (40, 10, 530)),
        (made.AIPERF_CSV, None, (40, 10, 530)),
        (made.inference_perf(), 4, (40, 10, 530)),
    ],
)
def test_each_tools_names_and_units_become_ours(content, rate, medians):
    run = one(content)
    (step,) = run.steps
    assert (run.source, step.rate, step.requests, step.records) == ("imported", rate, 100, None)
    assert (step.throughput_rps, step.output_tokens_per_s) == (4, 200)
    assert tuple(step.median_ms(metric) for metric in ("ttft", "tpot", "e2e")) == pytest.approx(
        medians
    )


def test_offline_throughput_does_not_pass_prompt_tokens_off_as_output():
    (step,) = one(made.VLLM_THROUGHPUT).steps
    assert (step.throughput_rps, step.output_tokens_per_s, step.latency_ms) == (4, None, {})


def test_per_request_rows_answer_any_percentile_and_keep_their_failures():
    (step,) = one(made.vllm_detailed()).steps
    assert (step.requests, step.failed, step.latency_ms["ttft"]["p99"]) == (200, 1, 90)
    assert latency_bounds(step, "ttft", 75).exact == pytest.approx(150)
    assert (step.median_ms("tpot"), latency_bounds(step, "tpot", 60).exact) == (
        10,
        pytest.approx(20),
    )
    assert latency_bounds(step, "ttft", 99.9).low == float("inf")


def test_a_wait_in_the_client_counts_as_latency_in_an_open_loop():
    detailed = made.vllm_detailed(
        start_times=[9 + n / 4 for n in range(200)], queue_times=[2.0] * 200
    )
    assert latency_bounds(one(detailed).steps[0], "ttft", 50).exact == pytest.approx(2100)


def test_without_rows_another_percentile_is_unknown_unless_bounded():
    run = one(made.vllm_serve())
    assert [capacity(run, parse_sla(f"ttft:p95<={ms}ms")).value for ms in (60, 100)] == [None, 4]


def test_the_files_of_a_sweep_become_one_run_and_nothing_else_joins_them():
    files = {f"{rate}.json": made.vllm_serve(rate, tokens_in=200 + rate) for rate in (8, 2, 4)}
    files["appended.json"] = [
        made.vllm_serve(1),
        made.vllm_serve(1, tokens_in=900),
        made.vllm_serve(1, "org/beta"),
    ]
    found = {(r.model, r.workload.input_tokens): [s.rate for s in r.steps] for r in read(files)}
    assert found == {
        ("org/alpha", 204): [1, 2, 4, 8],
        ("org/alpha", 900): [1],
        ("org/beta", 200): [1],
    }


def test_folders_separate_experiments_but_not_the_steps_of_one():
    assert len(read({"r1/a.json": made.vllm_serve(1), "r2/a.json": made.vllm_serve(2)})) == 1
    assert (
        len(read({"3090/a.json": made.vllm_serve(1), "4090/a.json": made.vllm_serve(1, p99=50)}))
        == 2
    )


def test_aiperfs_three_files_are_one_step_without_its_warm_up():
    (run,) = read(
        {
            "d/p.csv": made.AIPERF_CSV,
            "d/p.jsonl": made.AIPERF_LINES,
            "d/p.json": made.aiperf(old=False),
        }
    )
    (step,) = run.steps
    assert (step.rate, len(step.records), step.latency_ms["ttft"]["p99"]) == (
        4,
        100,
        pytest.approx(40),
    )


def test_inference_perfs_summary_is_not_a_step():
    (run,) = read(
        {"stage": made.inference_perf(tpot_s=0.005), "summary": made.inference_perf(rate=None)}
    )
    assert [step.rate for step in run.steps] == [4]


def test_a_given_name_fills_gaps_and_renames_one_model_but_never_merges_two():
    assert read({"f": made.vllm_serve()}, "mistral-7b", "RTX 3090")[0].model == "Mistral 7B"
    files = {"a": made.vllm_serve(), "b": made.vllm_serve(model="org/beta"), "c": made.SGLANG}
    assert {run.model for run in read(files, "mine")} == {"org/alpha", "org/beta", "mine"}
    with pytest.raises(InputError, match="c does not name its model"):
        read(files, None)


CLEAN = """model,gpu,rate (req/s),throughput (req/s),TTFT p50 (ms),TTFT p99 (ms),input tokens
Mistral 7B,RTX 3090,2,1.95,80.5,1250,1200
Mistral 7B,RTX 3090,4,3.5,,2500.5,1200
"""


def workbook():
    book, output = openpyxl.Workbook(), io.BytesIO()
    header, *rows = (line.split(",") for line in CLEAN.splitlines())
    for row in (
        ["Our results"],
        [],
        header,
        *([*r[:2], *(float(c) if c else None for c in r[2:])] for r in rows),
    ):
        book.active.append(row)
    book.save(output)
    return output.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        ("Results, March\n\n" + CLEAN.upper().replace("MISTRAL", "Mistral") + ",,,\n\n").encode(
            "utf-8-sig"
        ),
        "Model;GPU;Offered_RPS;Throughput;Median TTFT;p99 TTFT [s];Input tokens\n"
        "Mistral 7B;RTX 3090;2;1,95 req/s;80,5 ms;1,25;1.200\n"
        "Mistral 7B;RTX 3090;4;3,5;n/a;2 500,5 ms;1200\n",
        workbook(),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(content):
    (clean,), (saved,) = read({"f": CLEAN}, None), read({"f": content}, None)
    assert saved == clean
    assert [step.latency_ms["ttft"] for step in clean.steps] == [
        {"p50": 80.5, "p99": 1250},
        {"p99": 2500.5},
    ]


def test_every_column_of_the_template_is_understood():
    run = one(TEMPLATE + "m,L4,AWQ,RAG,10,20,3,,50,1,2.9,58,1,2,3,4,5,6,7,8,9")
    assert (run.warnings, run.workload.name, run.setup.settings.precision) == ((), "rag", "int4")
    assert (run.steps[0].output_tokens_per_s, run.steps[0].latency_ms["e2e"]["p95"]) == (58, 8)


def test_throughput_in_tokens_is_never_taken_for_requests():
    (step,) = one("model,Throughput (tokens/s)\nm,900\n").steps
    assert (step.throughput_rps, step.output_tokens_per_s) == (None, 900)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            CLEAN.replace("p99 (ms)", "p99"),
            "f, line 2, TTFT p99: '1250' could be seconds or milliseconds",
        ),
        (CLEAN.replace("1250", "1.25"), "f, line 2: A lower percentile of TTFT"),
        (CLEAN.replace("3.5", "fast"), "f, line 3, throughput .req/s.: 'fast' is not a number"),
        ("model;throughput\nm;1,250\n", "decimal comma or a thousands separator"),
        (CLEAN + "Total,,6,5.45,,,\n", "line 4: This row sums up"),
        (TEMPLATE, "header but no rows"),
        (made.vllm_serve(completed="many"), "does not hold what its tool writes"),
        (made.vllm_serve(p99=-1), "A latency in ms"),
        (made.vllm_serve(completed=101), "failed requests"),
        (made.vllm_detailed(errors=[""]), "does not hold what its tool writes"),
        ([made.vllm_serve(), {"other": 1}], "f, line 2: This is not a result"),
        ({"benchmarks": [{"metrics": {}}]}, "request_totals"),
        ({"hello": 1}, "is not a result from"),
        ('{"a":' * 5000, "nested too deeply"),
    ],
)
def test_a_bad_file_is_refused_with_its_place_and_cause(content, message):
    with pytest.raises(InputError, match=message):
        one(content)


def test_importing_twice_adds_nothing_and_a_failure_stores_nothing(cli, tmp_path, library):
    folder = tmp_path / "results"
    folder.mkdir()
    for name, content in {
        "a.json": made.vllm_serve(),
        "inputs.json": {"x": 1},
        "notes.txt": "hi",
        "z.json": '{"cut',
    }.items():
        (folder / name).write_bytes(encoded(content))

    def own_runs():
        return [run for run in cli("runs", "--json").json if run["id"] not in library]

    assert cli("import", folder / "z.json").status == 2
    assert cli("import", folder, folder / "absent.json").status == 2
    assert "40" in cli("import", folder, "--preview").out
    assert own_runs() == []
    first, again = (cli("import", folder, "--gpu", "L4", "--json") for _ in range(2))
    (stored,) = own_runs()
    assert first.json == [stored | {"already_here": False}]
    assert again.json == [stored | {"already_here": True}]
    assert ("Added 1 run" in first.err, "Added 0 runs" in again.err, "Skipped" in first.err) == (
        True,
        True,
        True,
    )


def test_two_experiments_in_one_folder_are_split_by_name_or_else_one_run():
    files = {
        f"{gpu}-r{r}.json": made.vllm_serve(r, p99=p99)
        for gpu, p99 in (("3090", 80), ("h100", 50))
        for r in (1, 4)
    }
    assert [[s.latency_ms["ttft"]["p99"] for s in run.steps] for run in read(files)] == [
        [80, 80],
        [50, 50],
    ]
    assert len(one([made.vllm_serve(), made.vllm_serve(p99=50)]).steps) == 2


def test_a_blank_length_does_not_join_unlike_rows():
    assert len(read({"f": "model,rate,input tokens\nm,1,\nm,2,100\nm,3,4000\n"})) == 2


def test_a_precision_that_sizeup_does_not_know_keeps_its_name():
    a, b = read({"f": "model,precision,throughput\nm,int8,5\nm,Q4_K_M,7\n"})
    assert decide(question_on(a, b)).verdict.headline == "Choose org/alpha (Q4_K_M)."


def write_sweep(folder, rates, **fields):
    folder.mkdir(parents=True, exist_ok=True)
    for rate in rates:
        result = made.vllm_serve(rate, "org/m", p99=90) | {"request_throughput": 0.99 * rate}
        (folder / f"{rate}.json").write_text(json.dumps(result | fields))


def test_sweeps_whose_loads_do_not_overlap_are_split_by_a_note_or_else_named(cli, tmp_path):
    for engine, rates in (("eager", (1, 2)), ("graphs", (8, 16))):
        write_sweep(tmp_path / "noted", rates, engine=engine)
        write_sweep(tmp_path / "filed" / engine, rates)
    assert len(cli("import", tmp_path / "noted", "--preview", "--json").json) == 2
    (run,) = cli("import", tmp_path / "filed", "--preview", "--json").json
    assert "from the folders eager and graphs" in " ".join(run["warnings"])


def test_a_step_that_only_took_time_to_drain_sets_no_upper_bound(cli, tmp_path):
    write_sweep(tmp_path / "healthy", (2, 4))
    (run,) = cli("import", tmp_path / "healthy", "--json").json
    (found,) = cli("runs", run["id"], "--sla", "ttft:p99<=1s", "--json").json
    assert (found["capacity_rps"]["kind"], found["capacity_rps"]["value"]) == ("at_least", 3.96)


def test_an_import_of_unknown_precision_does_not_lose_to_a_quantised_estimate(cli, tmp_path):
    header = "model,gpu,rate,throughput (req/s),input tokens,output tokens,ttft p99 (ms),requests\n"
    rows = (f"Mistral 7B,RTX 3090,{rate},{rate},256,128,{400 * rate},600\n" for rate in (1, 2))
    (path := tmp_path / "slow.csv").write_text(header + "".join(rows))

    def compared(*options):
        (run,) = cli("import", path, "--workload", "api", *options, "--json").json
        question = ("--peak-rps", 20, "--sla", "ttft:p99<=500ms")
        return " ".join(cli("compare", run["id"], "qwen3-8b", *question).out.split())

    assert "does not state its precision" in compared()
    assert "Choose Qwen3 8B" not in compared()
    assert "imported · 16-bit" in compared("--precision", "16-bit")
    assert "Choose Qwen3 8B" in compared("--precision", "16-bit")
