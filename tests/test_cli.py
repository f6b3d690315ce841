import re

import pytest
import typer

from bench import __version__
from bench.cli import application
from bench.core.paths import ROOT

PAIR = ("api-1-mistral-7b", "api-1-gemma-2-9b")


def test_compare_gives_the_promised_json(cli):
    said = cli(
        "compare",
        *PAIR,
        "--sla",
        "ttft:p99<=300ms",
        "--peak-rps",
        50,
        "--price",
        100,
        "--price-b",
        90,
        "--spares",
        1,
        "--json",
    ).json
    assert (said["winner"], said["verdict"][:18]) == ("a", "Choose Mistral 7B.")
    assert "These figures are what a vendor's article claims" in said["verdict"]
    figures = [
        [said[side][key] for key in ("headroom_ms", "servers", "monthly_cost")] for side in "ab"
    ]
    assert figures == [[55, 4, 400], [31, 5, 450]]
    assert [said["a"]["capacity_rps"][key] for key in ("value", "low", "high")] == [
        22.5,
        None,
        None,
    ]


def test_with_no_sla_traffic_or_price_the_unknowns_are_null(cli):
    said = cli("compare", "api-3-llama-3-8b", "api-3-gemma-2-9b", "--json").json
    assert said["b"]["capacity_rps"]["value"] == 17.2
    assert [said["b"][key] for key in ("headroom_ms", "servers", "monthly_cost")] == [None] * 3


def test_any_assumption_can_be_set_from_the_command_line(cli):
    cli("price", "RTX 3090", "--purchase", 3600)
    options = ["pay=own", "electricity_price=0", "overhead_pct=0"]
    said = cli(
        "compare",
        *PAIR,
        "--requests-per-day",
        864_000,
        *(f"--assume={o}" for o in options),
        "--json",
    ).json
    assert (said["peak_rps"], said["a"]["monthly_cost"]) == (20, 200)


def test_a_reported_run_has_every_key_and_null_for_what_it_does_not_give(cli):
    (run,) = cli("runs", PAIR[0], "--json").json
    (step,) = run["steps"]
    assert (run["model"], run["source"]) == ("Mistral 7B", "reported")
    assert [
        step[key] for key in ("rate", "concurrency", "requests", "failed", "output_tokens_per_s")
    ] == [None] * 5
    assert (step["ttft_ms"]["p99"], step["ttft_ms"]["p95"], step["e2e_ms"]["mean"]) == (
        245,
        None,
        None,
    )


def test_text_output_names_runs_and_the_verdict(cli, library):
    assert all(run_id in cli("runs").out for run_id in library)
    assert "95% interval" in cli("runs", "cpu-smollm2-135m").out
    assert "Choose Mistral 7B." in cli("compare", *PAIR).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("runs", "api-1-mistral"), "Did you mean api-1-mistral-7b?"),
        (("compare", *PAIR, "--sla", "fast"), "Write it like"),
        (("compare", *PAIR, "--peak-rps", 0), "Peak traffic"),
        (("compare", *PAIR, "--peak-rps", "nan"), "Peak traffic"),
        (("compare", *PAIR, "--price", -1), "monthly price"),
        (("compare", *PAIR, "--price", "inf"), "monthly price"),
        (("compare", *PAIR, "--utilisation", 80), "Utilisation"),
        (("compare", *PAIR, "--spares", 10**400), "Spare servers"),
        (("compare", *PAIR, "--currency", "yen"), "GBP, USD or EUR"),
        (("compare", *PAIR, "--assume", "pay=barter"), "not a value for pay"),
        (("compare", *PAIR, "--export", "x.doc"), ".html"),
        (("compare", *PAIR, "--profile", "absent.csv"), "Cannot read"),
        (("compare", *PAIR, "--title", "caf\udce9"), "not valid UTF-8"),
        (("measure",), "Name the models"),
        (("measure", *"abcdefghi"), "number of models"),
        (("measure", "a", "--rate", 1, "--concurrency", 1), "not both"),
        (("measure", "a", "--rate", 0), "The rate"),
        (("measure", "a", "--concurrency", 0), "Concurrency"),
        (("measure", "a", "--rate", 1, "--requests", 0), "number of requests"),
        (("measure", "a", "--requests", 5), "--rate or --concurrency"),
        (("measure", "a", "--budget", -5), "time budget"),
        (("measure", "a", "--output-tokens", 0), "Output tokens"),
        (("measure", "a", "--precision", "int3"), "int4, fp4, fp8 or 16-bit"),
        (("measure", "a", "--endpoint", "ftp://localhost"), "not an endpoint"),
        (("measure", "smollm2-135m", "--precision", "int4"), "no INT4 checkpoint"),
        (("measure", "--extend", PAIR[0]), "cannot be extended"),
        (("links", "nonsense", "--revoke"), "no link"),
        (("serve", "--port", 70_000), "The port"),
        (("serve", "--public-url", "sizeup.example"), "should look like"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(cli, arguments, message):
    result = cli(*arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_it_says_its_version(cli):
    assert cli("--version").out == f"sizeup {__version__}\n"


def test_every_command_and_option_is_in_the_docs():
    manual = (ROOT / "docs" / "command-line.md").read_text()
    for name, command in typer.main.get_command(application()).commands.items():
        assert f"sizeup {name}" in manual
        for option in (
            o for parameter in command.params for o in parameter.opts if o.startswith("--")
        ):
            assert re.search(rf"{option}(?![\w-])", manual), option
