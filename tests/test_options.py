"""Every option works or is refused, and a run's repeat command gives its order again."""

import shlex
from itertools import islice

import pytest
import typer
from msgspec.structs import replace

from bench.cli import application, foreground
from bench.core.arrivals import send_times
from bench.core.options import flag
from bench.core.request_records import Records
from bench.core.setups import SETTINGS, Setup
from bench.core.step import Step
from bench.core.thinking import with_thinking
from bench.core.workload import TraceRow, Upload
from bench.jobs.orders import new_run
from bench.measure import prompts
from bench.measure.preflight import Launch
from bench.report.repeat_commands import repeat_command
from bench.service.orders import ONLY_WITH_A_TASK
from bench.store import runs
from bench.store.uploads import load_upload, save_upload

URL = "http://127.0.0.1:9"
"""Orders are only built here, so nothing is sent to it."""
PAIR = ("api-1-mistral-7b", "api-1-gemma-2-9b")


def options_of(command):
    parameters = typer.main.get_command(application()).commands[command].params
    return {x.opts[0] for x in parameters if x.opts[0].startswith("--")} - {"--json", "--full"}


def samples(text):
    """Each line's words, by the option that they end with."""
    lines = map(shlex.split, text.strip().splitlines())
    return [
        (next(word for word in reversed(line) if word.startswith("--")), line) for line in lines
    ]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{n * n / 100},{40 + 20 * n},{10 + n}\n" for n in range(30))
    (tmp_path / "trace.csv").write_text(f"timestamp,input tokens,output tokens\n{rows}")
    (tmp_path / "prompts.jsonl").write_text(
        '{"prompt": "Why is the sky blue?", "output_tokens": 20}\n{"prompt": "And grass?"}\n'
    )
    (tmp_path / "day.csv").write_text("hour,requests\n0,3600\n1,720000\n")


@pytest.fixture
def ordered(cli, db, monkeypatch):
    """Gives the order of a `measure` command, or else its error, and measures nothing."""
    taken = []

    def take(order, upload):
        save_upload(db, upload)
        taken.append(order)
        return foreground.JobOutcome(0, [], None)

    def call(*arguments):
        result = cli("measure", *arguments)
        assert result.status in (0, 2)
        return taken.pop() if result.status == 0 else result.err

    monkeypatch.setattr(foreground, "run_order", take)
    return call


def as_if_measured(order, run_id="base"):
    (side,) = order.candidates
    served_name = side.model if side.endpoint else None
    setup = Setup(
        settings=side.settings, endpoint=side.endpoint, gpu=side.gpu, served_name=served_name
    )
    run = new_run(run_id, order, 0, Launch(side.model, side.model, setup), None)
    if (plan := order.step) and plan.users:
        window_s = plan.window(plan.duration_s or 1)
        step = Step(users=plan.users, requests=plan.requests, window_s=window_s)
        run = replace(run, steps=(step,))
    elif plan:
        records = Records.of([(0, 0, 1, 1, 1, 8, 8, 8, "")] * plan.requests)
        step = Step(rate=plan.rate, concurrency=plan.concurrency, records=records)
        run = replace(run, steps=(step,))
    return replace(run, state="finished")


def effect(db, order):
    """What a server would see of an order. A field that nothing reads is left out."""
    workload, plan, upload = order.workload, order.step, load_upload(db, order.workload)
    servers = [
        (x.model, x.settings, x.endpoint, x.api_key_env, x.access, x.gpu) for x in order.candidates
    ]
    workload = with_thinking(workload, order.candidates[0].settings)
    sent = list(islice(prompts.requests(workload, upload, order.seed), 30))
    texts = [(sum(len(m.content.split()) for m in x.messages), x.output_tokens) for x in sent]
    if workload.has_sessions:
        load = (plan or order.budget_s, workload.think_time_s)
    elif plan and plan.concurrency:
        load = (plan.concurrency, plan.requests, plan.ramp_s)
    else:
        times = send_times(workload, upload.trace, 1, 30, 0, 0).tolist()
        load = (
            (plan.rate, plan.requests) if plan else (order.budget_s, workload.arrival == "closed")
        )
        load += (times if plan or workload.arrival != "closed" else None,)
    prefix = 0 if workload.upload else workload.shared_prefix_tokens
    manner = (workload.force_length, workload.as_written, workload.extra_body)
    rest = (prefix, *manner, order.seed, order.sla, order.timeout_s)
    return servers, texts, load, rest


MEASURE = samples(f"""
    --endpoint {URL}/other
    --api-key-env OTHER_KEY
    --header X-Team=TEAM --header X-Token=TOKEN
    --ca-file ca.pem
    --gpu 'RTX 3090'
    --workload chatbot
    --input-tokens 50
    --output-tokens 12
    --length-spread 0.3
    --shared-prefix 16
    --natural-stop
    --scale-to-context 512
    --think-time 3
    --as-written
    --extra-body '{{"temperature": 0}}'
    --arrival constant
    --burstiness 4
    --rate 7
    --concurrency 3
    --users 6
    --requests 25
    --ramp 2
    --sla 'e2e:p90<=9s,fail<=2%'
    --budget 77
    --quick
    --extend base
    --precision fp8
    --max-model-len 8192
    --gpu-memory-utilization 0.5
    --max-num-seqs 4
    --tensor-parallel-size 2
    --language-model-only
    --thinking off
    --thinking-tokens 40
    --max-num-batched-tokens 512
    --kv-cache-dtype fp8
    --prefix-caching off
    --spec-method ngram
    --spec-method ngram --spec-tokens 2
    --reasoning-parser qwen3
    --engine-arg=--enforce-eager --engine-arg block-size=32
    --trust-remote-code
    --seed 0
    --timeout 9.5
""")
REQUESTS = (
    "",
    "--workload rag",
    "--workload batch-extraction",
    "--arrival bursty",
    "--workload trace.csv",
    "--workload prompts.jsonl",
)
LOADS = ("", "--budget 50", "--rate 5", "--concurrency 2")
MODES = [f"m {requests} {load}" for requests in REQUESTS for load in LOADS]
MODES = [mode for mode in MODES if not ("bursty" in mode and "--concurrency" in mode)]
MODES += [f"m --endpoint {URL} {load}" for load in LOADS]
MODES += ["m --workload trace.csv --requests 20", "m --workload api-ramp"]
MODES += ["m --workload conversation", "m --workload conversation --users 3"]


def variants(mode):
    """The mode's words with each option that it lacks."""
    words = shlex.split(mode)
    for option, sample in MEASURE:
        if option not in words:
            seed = [] if option == "--seed" or "--extend" in words else ["--seed", "5"]
            yield option, [*words, *sample, *seed]


@pytest.mark.parametrize("command", ["measure", "predict", "compare", "deploy"])
def test_every_option_has_a_sample_here(command):
    known = {"measure": MEASURE, "predict": PREDICT, "compare": COMPARE, "deploy": DEPLOY}[command]
    with_a_task = {flag(name) for name in ("task", *ONLY_WITH_A_TASK) if command == "measure"}
    assert {option for option, _ in known} | with_a_task == options_of(command)


@pytest.mark.parametrize("mode", [*MODES, "--extend base", "--extend remote"])
def test_an_option_of_measure_changes_what_is_sent_or_is_refused(ordered, db, mode):
    runs.add_run(db, as_if_measured(ordered("m", "--trust-remote-code")))
    runs.add_run(db, as_if_measured(ordered("m", "--endpoint", URL), "remote"))
    plain = effect(db, ordered(*shlex.split(mode), *["--seed", 5] * ("--extend" not in mode)))
    for option, words in variants(mode):
        order = ordered(*words)
        if isinstance(order, str):
            named = [word for word in words if word.startswith("--") and word in order]
            assert named or "not both" in order, (option, order)
        else:
            assert effect(db, order) != plain, f"{option} is dropped"


@pytest.mark.parametrize("mode", MODES)
def test_the_repeat_command_gives_the_same_order(ordered, db, mode):
    orders = [ordered(*words) for _, words in variants(mode)]
    orders = [order for order in orders if not isinstance(order, str)]
    assert len(orders) > 8
    for order in orders:
        command = repeat_command(as_if_measured(order))
        assert ordered(*shlex.split(command)[2:]) == order, command


def test_the_repeat_command_keeps_caps_budget_timeout_and_a_prefix_that_would_shrink(ordered):
    for words in (
        "m --workload trace.csv --input-tokens 50 --output-tokens 12 --sla none --budget 77 "
        "--seed 1 --timeout 9.5",
        "m --workload chatbot --input-tokens 450 --shared-prefix 300 --sla none --seed 1",
    ):
        assert repeat_command(as_if_measured(ordered(*words.split()))) == f"sizeup measure {words}"


def test_an_upload_keeps_the_digest_that_it_had_in_the_first_release():
    assert Upload(trace=(TraceRow(0.0, 20, 8), TraceRow(0.5, 30, 9))).digest() == "432bcea63a7bff44"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("m --precision int4 --precision 16-bit", "--precision is given 2 times for 1 model."),
        ("m n --max-num-seqs 1 --max-num-seqs 2 --max-num-seqs 3", "3 times for 2 models"),
        (f"m --endpoint {URL} --endpoint {URL}", "--endpoint is given 2 times"),
        (f"m --endpoint {URL} --gpu a --gpu b", "--gpu is given 2 times"),
        (f"m --endpoint {URL} --api-key-env A --api-key-env B", "--api-key-env is given 2 times"),
        ("m --workload prompts.jsonl --length-spread 0.5", "--length-spread cannot be used with"),
        ("m --workload prompts.jsonl --arrival trace", "needs a trace"),
        ("m --arrival closed --rate 5", "a closed loop takes --concurrency"),
        ("--extend base --rate 5 --seed 0", "--rate, --seed cannot be used with --extend"),
    ],
)
def test_a_refusal_names_the_option_and_the_reason(ordered, words, message):
    assert message in ordered(*words.split())


def test_other_arrivals_replace_a_workloads_ramp_of_clients(ordered):
    workload = ordered("m", "--workload", "api-ramp", "--arrival", "poisson").workload
    assert (workload.arrival, workload.clients, workload.ramp_s) == ("poisson", None, 0)


def test_values_go_to_their_own_models(ordered):
    order = ordered("m", "n", "--endpoint", URL, "--gpu", "one", "--gpu", "two")
    assert [(side.endpoint, side.gpu) for side in order.candidates] == [(URL, "one"), (URL, "two")]


def test_a_value_that_a_later_one_replaces_is_pointed_out(cli):
    result = cli("compare", *PAIR, "--sla", "ttft:p99<=1s", "--sla", "none", "--json")
    assert (result.json["sla"], "--sla takes one value" in result.err) == ("none", True)
    assert cli("compare", *PAIR, "--json", "--json").err == ""


PREDICT = samples("""
    --input-tokens 50
    --output-tokens 12
    --burstiness 4
    --trace trace.csv
    --rate 2
    --concurrency 3
    --requests 25
    --seed 0
    --sla 'ttft:p50<=1ms'
    --gpu 4090
    --precision 16-bit
    --thinking on
    --thinking-tokens 40
    --workload short
    --measure
    --max-model-len 1024
    --gpu-memory-utilization 0.5
    --max-num-seqs 1
    --tensor-parallel-size 2
    --language-model-only
    --max-num-batched-tokens 64
    --kv-cache-dtype fp8
    --prefix-caching off
    --spec-method ngram
    --spec-method ngram --spec-tokens 2
    --reasoning-parser qwen3
    --trust-remote-code
    --engine-arg seed=1
    --length-spread 0.5
    --shared-prefix 100
    --natural-stop
    --scale-to-context 512
    --think-time 3
    --as-written
    --extra-body '{"temperature": 0}'
    --arrival constant
    --ramp 5
    --users 3
""")


@pytest.mark.parametrize(
    "mode",
    [
        "mistral-7b --gpu 3090 --rate 1 --requests 40",
        "mistral-7b --gpu 3090 --concurrency 2 --requests 40",
        "mistral-7b --gpu 3090 --trace trace.csv",
        "api-1-mistral-7b --trace trace.csv --rate 1",
    ],
)
def test_an_option_of_predict_changes_the_prediction_or_is_refused(cli, mode, monkeypatch):
    monkeypatch.setenv("SIZEUP_VLLM", "absent")  # so that --measure ends in an error

    def predicted(*more):
        result = cli("predict", *shlex.split(mode), *more, "--json")
        return result.status or {**result.json, "created_at": None}

    plain = predicted()
    assert plain["source"] == "predicted"
    for option, sample in PREDICT:
        if option not in mode:
            assert predicted(*sample) != plain, f"{option} is dropped"


def test_a_predicted_trace_is_repeated_with_its_caps_and_clients_have_no_burstiness(cli):
    model = ("predict", "mistral-7b", "--gpu", "3090")
    said = cli(*model, "--trace", "trace.csv", "--input-tokens", 50, "--rate", 1).out
    assert "--workload trace.csv --input-tokens 50 --rate 1" in said
    assert "--burstiness cannot" in cli(*model, "--concurrency", 2, "--burstiness", 3).err


COMPARE = samples("""
    --sla 'ttft:p99<=250ms'
    --peak-rps 80
    --requests-per-day 5000000
    --profile day.csv
    --profile-unit req/min
    --profile-series nothing
    --peak-factor 5
    --growth-pct 9
    --price 70
    --purchase 700
    --price-b 30
    --gpu 4090
    --own-cards '2x RTX 3090'
    --users 40
    --think-time 3
    --scale-to-context 256
    --workload chatbot
    --precision 16-bit
    --max-model-len 1024
    --gpu-memory-utilization 0.5
    --max-num-seqs 8
    --tensor-parallel-size 2
    --language-model-only
    --thinking off
    --thinking-tokens 40
    --max-num-batched-tokens 512
    --kv-cache-dtype fp8
    --prefix-caching off
    --spec-method ngram
    --spec-method ngram --spec-tokens 2
    --reasoning-parser qwen3
    --quality 60 --quality 90
    --currency USD
    --utilisation 0.3
    --spares 2
    --priority latency
    --assume requests_per_day=5000000
    --assume growth_pct=5
    --assume pay=hourly
    --task classification
    --min-accuracy 90
    --tolerated-loss 2
    --with-answers
    --title Mine
    --share
    --export out.md
    --fail-if-worse
    --max-slowdown 0
""")


@pytest.mark.parametrize("form", ["--full", "--json"])
@pytest.mark.parametrize(
    "mode", ["", "--peak-rps 50 --price 100", "--profile day.csv", "--assume pay=own"]
)
def test_an_option_of_compare_shows_or_is_refused_or_named_as_unused(cli, tmp_path, mode, form):
    words = ("compare", *PAIR, *mode.split(), form)
    plain = cli(*words)
    assert plain.status == 0
    for option, sample in COMPARE:
        if option == "--assume" or option not in words:
            result = cli(*words, *sample)
            shows = result[:2] != plain[:2] or (tmp_path / "out.md").exists()
            assert shows or option in result.err, f"{sample} is dropped"
            (tmp_path / "out.md").unlink(missing_ok=True)


def test_compare_warns_only_of_what_it_did_not_use(cli):
    used = ("--peak-rps", 50, "--price", 100, "--spares", 1, "--utilisation", 0.8)
    assert cli("compare", *PAIR, *used).err == ""
    assert cli("compare", *PAIR, "--spares", 1, "--json").err == (
        "Warning: the result does not depend on --spares.\n"
    )
    assumed = cli("compare", *PAIR, "--assume", "requests_per_day=864000", "--json")
    assert assumed.json["peak_rps"] == 20
    assert "the same thing" in cli("compare", *PAIR, "--spares", 1, "--assume", "spares=2").err


ENGINE_FLAGS = {setting.flag for setting in SETTINGS}
DEPLOY = [
    *((option, words) for option, words in COMPARE if option in ENGINE_FLAGS),
    *samples("""
        --format compose
        --servers 3
        --peak-rps 80
        --users 40
        --think-time 3
        --scale-to-context 256
        --utilisation 0.3
        --spares 2
        --sla 'ttft:p50<=9s'
        --host 0.0.0.0
        --port 9000
        --evaluation cpu-smollm2-135m-classification
        --trust-remote-code
        --gpu 4090
        --workload chatbot
    """),
]


def test_an_option_of_deploy_changes_the_file_or_is_refused(cli):
    words = ("deploy", "cpu-smollm2-135m", "--json")
    plain = cli(*words)
    assert plain.status == 0
    for option, sample in DEPLOY:
        assert cli(*words, *sample).out != plain.out, f"{option} is dropped"
