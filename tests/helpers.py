import shlex
from functools import cache

from msgspec.structs import replace

from bench.compare.assessment import Assessment
from bench.compare.examples import EXAMPLES, START
from bench.compare.pricing import with_prices
from bench.core.assumptions import Assumptions
from bench.core.candidate import Candidate
from bench.core.evidence import TypedIn, evidence_from
from bench.core.money import Money
from bench.core.prices import Price, PriceBook
from bench.core.question import Question
from bench.core.run import Run
from bench.core.setups import Setup
from bench.core.sla import parse_sla
from bench.core.step import Step
from bench.core.workload import Workload
from benchmarks.queues import POISSON, SlotQueue, search
from benchmarks.search_cases import CASES

P99_300 = parse_sla("ttft:p99<=300ms")
MISTRAL = {
    "model_type": "mistral",
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "intermediate_size": 14336,
    "vocab_size": 32768,
    "max_position_embeddings": 32768,
    "sliding_window": None,
}
EIGHT_SLOTS = SlotQueue(8, 0.05, 0.01, 16)
EIGHT_SLOTS_CAPACITY = 32.4


def measured(*steps, model="model", **fields):
    return Run(id=model, model=model, source="measured", workload=POISSON, steps=steps, **fields)


@cache
def searched(slots=8, seed=0, model="model", budget_s=300):
    steps = search(SlotQueue(slots, 0.05, 0.01, 16), P99_300, budget_s, seed)
    return measured(*steps, model=model, searched_sla=P99_300)


def on_workload(run, workload):
    """The same run, as if its requests had been those of the workload."""
    lengths = {"input_tokens": workload.input_tokens, "output_tokens": workload.output_tokens}
    return replace(run, workload=workload, steps=tuple(replace(x, **lengths) for x in run.steps))


def one_line(text):
    """Undoes the terminal's wrapping, of prose and of commands."""
    return " ".join(text.replace("\\\n", "").split())


def printed_command(text, name):
    """The arguments of the last `sizeup NAME` command in a terminal's output."""
    lines = text.replace("\\\n", "").splitlines()
    line = next(line for line in reversed(lines) if f"sizeup {name} " in line)
    return shlex.split(line[line.index(f"sizeup {name} ") :])[1:]


@cache
def trial(case, seed):
    return CASES[case].run(seed)


def reported(model, rps, gpu="RTX 3090", workload=None, **ttft_ms):
    step = Step(throughput_rps=rps, latency_ms={"ttft": ttft_ms} if ttft_ms else {})
    return Run(
        id=f"{model}-{rps}",
        model=model,
        source="reported",
        workload=workload or Workload(name="api", second_hand=True),
        setup=Setup(gpu=gpu),
        steps=(step,),
    )


def priced(currency="GBP", **amounts):
    """A candidate's prices, as in priced(monthly=100, hourly=0.2). None leaves one unknown."""
    return {way: Price(Money(x, currency)) for way, x in amounts.items() if x is not None}


def candidate_of(run, *values, **named):
    return Candidate(evidence_from(run), *values, **named)


def candidates_of(runs):
    return list(map(candidate_of, runs))


def server_of(name, capacity, letter="a", gpu=None, prices=None, score=None, **figures):
    """One server's figures, as the formulas for cost take them."""
    evidence = TypedIn(id=name, model=name, workload=POISSON, setup=Setup(gpu=gpu), capacity_rps=0)
    candidate = Candidate(evidence, prices or {}, score=score)
    return Assessment(candidate=candidate, letter=letter, name=name, capacity=capacity, **figures)


def with_values(assessed, **values):
    """The same assessment, with other prices or scores for its candidate."""
    return replace(assessed, candidate=replace(assessed.candidate, **values))


def question_on(*runs, given=None, rents=(), prices=(), quality=(), peers=()):
    """A question with no store. `rents`, `prices` and `quality` have a value for each run."""
    candidates = [with_prices(candidates_of([run]), PriceBook())[0] for run in runs]
    for n, own in enumerate(prices or [priced(monthly=rent) for rent in rents]):
        candidates[n] = replace(candidates[n], prices=candidates[n].prices | own)
    for n, score in enumerate(quality):
        candidates[n] = replace(candidates[n], quality=score)
    return Question(tuple(candidates), given or Assumptions(), tuple(peers))


WITH_AN_API = replace(START, api_input_price=0.1, api_output_price=0.2)


def fully_priced(a, b, given=WITH_AN_API):
    """A question in which both candidates have a price for every way to pay."""
    return question_on(a, b, given=given, prices=[priced(monthly=100, hourly=0.2, own=1500)] * 2)


def example_question(library, name):
    """One of the app's examples, at the prices that the app shows."""
    a, b, given = EXAMPLES[name]
    candidates = with_prices(candidates_of([library[a], library[b]]), PriceBook())
    return Question(candidates, given)
