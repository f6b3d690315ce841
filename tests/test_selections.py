"""The candidates, GPU and workload as the pages select them."""

import pytest
from msgspec.structs import replace

from bench.compare.decision import decide
from bench.core import catalogue, processes
from bench.core.candidate import CandidateSpec
from bench.core.evidence import Missing
from bench.core.job_order import JobOrder
from bench.core.setups import EngineSettings, Setup
from bench.core.workload import TraceRow, Upload, from_upload
from bench.service import benchmark_plan, jobs, selections
from bench.service.library import Library
from bench.service.resolver import Selection, resolve
from bench.store import jobs as stored_jobs
from bench.store import runs
from bench.ui import address
from tests.helpers import P99_300, fully_priced, reported, searched

WORKLOADS = catalogue.workloads()
ARTICLE = selections.selection_of_runs(["api-1-mistral-7b", "api-1-gemma-2-9b"])


def evidence(asked):
    return [one.run for one in resolve(Library(), asked, P99_300)]


def own(run_id, model="Mistral 7B", workload="api", **setup):
    run = replace(searched(), id=run_id, model=model, workload=WORKLOADS[workload])
    return replace(run, setup=Setup(**setup), searched_sla=P99_300)


def test_the_opening_question_rests_on_estimates_until_the_user_has_measured(db):
    assert [(run.source, run.setup.gpu) for run in evidence(selections.OPENING)] == [
        ("predicted", "RTX 3090")
    ] * 2
    runs.add_run(db, own("mine", gpu="RTX 3090"))
    assert evidence(selections.OPENING)[0].id == "mine"


def test_the_usual_sla_is_the_runs_or_else_the_workloads(db):
    assert str(selections.usual_sla(Library(), selections.OPENING)) == WORKLOADS["api"].sla
    runs.add_run(db, own("mine", gpu="RTX 3090"))
    assert selections.usual_sla(Library(), selections.OPENING) == P99_300


def test_the_users_measurement_comes_before_a_fuller_built_in_one(db, library):
    example = library["cpu-smollm2-135m"]
    runs.add_run(db, replace(example, id="mine", built_in=False, steps=example.steps[:2]))
    picks = (CandidateSpec(model="SmolLM2 135M"), CandidateSpec(model="SmolLM2 360M"))
    assert evidence(Selection(picks, example.setup.gpu, example.workload))[0].id == "mine"


def test_another_gpu_or_workload_frees_only_the_pins_that_it_must(db):
    claim = reported("Mistral 7B", 9, "RTX 4090", p99=100)
    setup = replace(claim.setup, settings=EngineSettings(precision="fp8"))
    runs.add_run(db, replace(claim, id="on-4090", setup=setup))
    stored, asked = Library().runs(), selections.selection_of_runs(["on-4090", "api-1-gemma-2-9b"])
    moved = selections.on_gpu(asked, stored, "RTX 3090")
    assert moved.specs == (
        CandidateSpec(model="Mistral 7B", settings=EngineSettings(precision="fp8")),
        asked.specs[1],
    )
    chatting = evidence(selections.on_workload(asked, stored, WORKLOADS["chatbot"]))
    found = [(run.source, run.setup.gpu, run.workload.name) for run in chatting]
    assert found == [("predicted", "RTX 4090", "chatbot"), ("predicted", "RTX 3090", "chatbot")]


def test_an_endpoint_has_only_its_own_measurements(db):
    url = "http://127.0.0.1:9"
    runs.add_run(db, own("there", endpoint=url))
    picks = (
        CandidateSpec(model="Mistral 7B", endpoint=url),
        CandidateSpec(model="Mistral 7B", endpoint=f"{url}/other"),
    )
    there, elsewhere = resolve(Library(), Selection(picks), P99_300)
    assert (there.run.id, isinstance(elsewhere.evidence, Missing)) == ("there", True)
    plan = benchmark_plan.plan(Library(), Selection(picks))
    assert plan.missing == [1]
    assert plan.order(plan.missing, P99_300, 60).beside_other_origins is False


def test_a_run_just_made_is_shown_even_if_an_older_one_is_fuller(db):
    older = own("older", gpu="RTX 3090")
    runs.merge_runs(db, [older, replace(older, id="new", steps=older.steps[:1])])
    found = resolve(Library(), selections.OPENING, P99_300)
    assert found[0].run.id == "older"
    assert evidence(selections.showing_runs(selections.OPENING, found, ["new"]))[0].id == "new"


def test_a_side_that_is_under_way_is_not_queued_again(db):
    one, two = CandidateSpec(model="one"), CandidateSpec(model="two")
    order = JobOrder(candidates=(one,), workload=WORKLOADS["api"], seed=1)
    first = stored_jobs.add_job(db, order, holder=processes.identity())
    assert jobs.start_once(Library(), replace(order, seed=2)) == first
    assert jobs.under_way(Library(), replace(order, candidates=(one, two))) == {one: first}
    assert jobs.under_way(Library(), replace(order, workload=WORKLOADS["rag"])) == {}


@pytest.mark.parametrize(
    "asked",
    [
        ARTICLE,
        Selection(
            (
                CandidateSpec(
                    model="phi-4",
                    gpu="L40S",
                    settings=EngineSettings(precision="fp8", max_num_seqs=8),
                ),
                CandidateSpec(
                    model="phi-4",
                    settings=EngineSettings(
                        kv_cache_dtype="fp8", spec_method="ngram", spec_tokens=2
                    ),
                ),
                CandidateSpec(model="a & b", gpu="some card", endpoint="http://127.0.0.1:9"),
                CandidateSpec(model="api:openai/gpt-4o-mini"),
            ),
            "H100 PCIe",
            WORKLOADS["rag"].with_lengths(1000, 50),
        ),
    ],
)
def test_a_question_comes_back_from_its_address(asked):
    assert address.from_query(address.to_query(asked)) == (asked, [])


def test_what_an_address_cannot_mean_is_named():
    asked, problems = address.from_query({"a": "phi-4", "precision_a": "int3", "workload": "x"})
    assert (asked, len(problems)) == (selections.OPENING, 2)


def test_a_claim_far_from_the_estimate_says_so(cli):
    found = cli("compare", *(pick.model for pick in ARTICLE.specs), "--sla", P99_300, "--json").json
    assert "Sizeup's own estimate of capacity is far lower" in found["verdict"]


def test_a_claim_that_names_no_lengths_does_not_speak_for_other_lengths():
    longer = selections.OPENING._replace(workload=WORKLOADS["api"].with_lengths(2000, None))
    assert {(run.source, run.workload.input_tokens) for run in evidence(longer)} == {
        ("predicted", 2000)
    }


def test_a_users_file_is_estimated_by_its_mean_lengths():
    trace = Upload(trace=(TraceRow(0, 200, 100), TraceRow(1, 312, 156)))
    run, _ = evidence(
        selections.OPENING._replace(workload=from_upload("t.csv", trace, WORKLOADS["api"]))
    )
    assert (run.workload.lengths(), run.warnings) == (
        "256 in, 128 out",
        (
            "The estimate uses only the mean lengths of t.csv. Very uneven requests need "
            "more servers, and requests that share a long prefix need fewer.",
        ),
    )


def test_an_unknown_capacity_is_never_ranked_by_tokens_a_second():
    known, mute = reported("known", 9, p99=100), reported("mute", 30)
    known, mute = (
        replace(run, steps=(replace(run.steps[0], output_tokens_per_s=tokens),))
        for run, tokens in ((known, 900), (mute, 3000))
    )
    decision = decide(fully_priced(known, mute))
    assert decision.assessments[1].capacity.kind == "unknown"
    assert (decision.verdict.winner, "tokens" in decision.verdict.reason) == (None, False)
