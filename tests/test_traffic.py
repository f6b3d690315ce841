"""A profile's real peak, and what follows from it."""

import json
import re
import shlex
from pathlib import Path

import pytest

import sizeup
from bench.compare.report.budget import assumptions_section
from bench.compare.servers import billed_servers
from bench.core.assumptions import Assumptions
from bench.core.errors import InputError
from bench.formats.traffic import read_traffic
from bench.formats.traffic_choice import TrafficChoice
from tests.test_tables import content


def assumed(source, unit=None, series=(), **fields):
    traffic = read_traffic("f", content(source), TrafficChoice(unit, series))
    return Assumptions(traffic_by="profile", **traffic._asdict(), **fields)


def minutes(rates):
    return "minute,rps\n" + "".join(f"{n},{rps}\n" for n, rps in enumerate(rates))


def answer(values, **labels):
    result = [
        {"metric": labels, "values": [[1.8e9 + 60 * n, str(x)] for n, x in enumerate(values)]}
    ]
    return json.dumps({"data": {"resultType": "matrix", "result": result}}) + "\n"


LOG = [*range(0, 60, 2), *range(60, 120), *range(120, 180, 2)]


@pytest.mark.parametrize(
    ("source", "peak", "window_s"),
    [
        ("profiles/minutes.csv", 11, 60),
        ("profiles/regions.csv", 4, 3600),
        ("profiles/rps-in-brackets.csv", 12, 3600),
        ("profiles/grafana.csv", 6, 300),
        ("profiles/kilo.csv", 1600, 300),
        ("time,request_count\n09:00,300\n09:05,1.2K\n", 4, 300),
        (
            'Time,{pod="a"},{pod="b"}\n09:00,1 req/s,2 req/s\n09:01,3 req/s,\n09:02,2 rps,2 rps',
            4,
            60,
        ),
        ("Time,increase(requests_total[5m])\n09:00,300\n09:01,600\n", 2, 300),
        ("day,hour,requests\n1,22,3600\n1,23,7200\n2,0,3600\n", 2, 3600),
        ("time,prompt_tokens\n" + "".join(f"{at},5\n" for at in LOG), 1, 60),
        ("".join(f'{{"id": "a", "created": {at}}}\n' for at in LOG), 1, 60),
    ],
)
def test_the_busiest_rate_is_over_the_files_own_window(source, peak, window_s):
    given = assumed(source)
    assert given.peak == pytest.approx(peak * {60: 1, 300: 2.6, 3600: 4.1}[window_s])
    assert (given.busiest_rps, given.profile_detail.window_s) == (pytest.approx(peak), window_s)


def test_days_give_an_average_that_needs_the_peak_factor():
    given = assumed("profiles/daily.csv", peak_factor=3)
    assert given.peak == pytest.approx(4.1 * 3 * 900_000 / 86_400)
    assert given.peak * given.average_share == pytest.approx(10.2, abs=0.01)
    assert given.at_peak(7).peak == pytest.approx(7)


def test_each_hour_is_billed_for_its_own_peak():
    given = assumed(minutes([10] * 59 + [70] + [10] * 60), utilisation=1, autoscale=True)
    assert billed_servers(given.peak, 10, given, "monthly") == 7
    assert billed_servers(given.peak, 10, given, "hourly") == (7 + 1) / 2
    assert given.peak * given.average_share == pytest.approx(10.5)


def test_the_report_says_what_was_understood():
    given = assumed("hour,region,requests,cost\n9,eu,3600,1\n9,us,3600,1\n10,eu,0,1\n10,us,0,1")
    assert assumptions_section([], given).points[2:5] == [
        "Your traffic covers 2 hours. Over its busiest hour it averages 2 req/s. The peak is taken "
        "as 8.2 req/s: 4.1 times the busiest hour, for bursts. Smooth traffic needs less, and a "
        "log of requests would show how much.",
        "These series were added up: eu, us.",
        "These columns were not used: cost.",
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("profiles/quarter-hours.csv", "line 3, hour: this time is there twice"),
        ("hour,region,requests\n9,eu,5\n9,Total,5\n", "seems to sum up"),
        ("hour,requests (thousands)\n9,5\n", "not a unit"),
        ("time,requests\n0,5\n5,7\n", "what unit"),
        ("Time,rate(vllm:prompt_tokens_total[5m])\n09:00,5\n", "may not give requests"),
        (answer([1, 2], __name__="vllm:request_success_total"), "not a rate of requests"),
        (answer(range(20)), "running total"),
        ("traces/gateway-log.csv", "less than a minute"),
    ],
)
def test_traffic_that_would_mislead_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        assumed(source)


def every(seconds, header, row, count=24):
    return f"{header}\n" + "".join(f"{1772409600 + seconds * n},{row}\n" for n in range(count))


def test_hourly_usage_totals_are_not_a_log():
    text = every(3600, "start_time,num_model_requests,input_tokens", "36000,3600000")
    assert assumed(text).busiest_rps == 10


def test_a_chosen_unit_is_recorded():
    given = assumed(every(300, "Time,Requests", "600"), "count")
    assert (given.busiest_rps, given.profile_detail.notes) == (
        2,
        ("The file's unit was given as requests in each 5 min.",),
    )
    assert assumed(every(300, "Time,eu", "600 req/m")).busiest_rps == 10


def test_a_request_with_two_lines_counts_once_and_nginx_times_are_read():
    lines = (
        json.dumps(
            {"time": f"02/Mar/2026:00:{n // 60:02}:{n % 60:02} +0000", "request_id": f"r{n}"}
        )
        for n in range(180)
        for _ in ("start", "end")
    )
    assert assumed("\n".join(lines)).peak == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (every(300, "Time,prompt_tokens,generation_tokens", "3000,1000"), "like totals"),
        (every(300, "Time,Requests", "10.37"), "counts or rates"),
        (every(300, "Time,This week,Last week", "10 req/s,8 req/s"), "of another time"),
        (answer([*range(0, 9000, 600), *range(0, 9000, 600)]), "like a running total"),
    ],
)
def test_what_would_give_a_wrong_peak_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        assumed(text)


def test_control_codes_in_a_columns_name_do_not_reach_the_notes():
    given = assumed("hour,requests,no\x1b[31mte\n0,5,a\n1,6,b")
    (note,) = (x for x in assumptions_section([], given).points if "not used" in x)
    assert note.isprintable()


PROFILES = Path(__file__).parent / "cases" / "profiles"
PAIR = ("api-1-mistral-7b", "api-1-gemma-2-9b")
BURSTS_IN_5_MINUTES = 2.6


@pytest.mark.parametrize(
    ("file", "options", "busiest"),
    [
        ("plain-legends.csv", ["--profile-unit req/s", "--profile-series all"], 140),
        ("whole-rates.csv", ["--profile-unit req/s"], 140),
        ("whole-rates.csv", ["--profile-unit count"], 140 / 300),
        ("rate-beside-limit.csv", ["--profile-series 'Request rate'"], 140),
        ("second-series.csv", ["--profile-series Requests", "--profile-series us-east"], 140),
        ("prometheus.json", ["--profile-unit req/s"], 12),
    ],
)
def test_an_ambiguous_file_is_refused_with_advice_that_works(cli, file, options, busiest):
    words = ("compare", *PAIR, "--profile", PROFILES / file, "--json")
    refusal = cli(*words)
    assert (refusal.status, file in refusal.err) == (2, True)
    advice = re.findall(r"--profile-\w+ (?:'.*'|\S+)", refusal.err)
    assert set(options) <= set(advice)
    result = cli(*words, *shlex.split(" ".join(options)))
    assert result.json["peak_rps"] == pytest.approx(busiest * BURSTS_IN_5_MINUTES)
    assert result.err == ""


@pytest.mark.parametrize(("file", "peak"), [("kilo.csv", 1600 * 2.6), ("hourly.csv", 2.5 * 4.1)])
def test_a_file_that_is_not_ambiguous_needs_no_option(cli, file, peak):
    result = cli("compare", *PAIR, "--profile", PROFILES / file, "--json")
    assert result.json["peak_rps"] == pytest.approx(peak)


def test_python_and_a_ranking_take_the_choice(cli):
    file = PROFILES / "plain-legends.csv"
    choice = {"profile_unit": "req/min", "profile_series": ["EU-West"]}
    compared = sizeup.open().compare(*PAIR, profile=file, **choice)
    assert compared.to_dict()["peak_rps"] == pytest.approx(80.5 / 60 * BURSTS_IN_5_MINUTES)
    options = ("--profile-unit", "req/s", "--profile-series", "all")
    assert cli("rank", "--profile", file, *options).status == 0
    assert "without --profile" in cli("rank", *options).err


@pytest.mark.parametrize(
    ("source", "choice", "busiest"),
    [
        (every(3600, "Time,Requests", "140"), {"unit": "req/s"}, 140),
        (every(300, "Time,Value", "600"), {"unit": "count"}, 2),
        (every(300, "Time,Requests", '"1,500"'), {"unit": "count"}, 5),
        (every(60, "Time,eu,us", "1,2"), {"unit": "req/s", "series": ("all",)}, 3),
        (every(60, "Time,eu (req/s),us", "1,2"), {"unit": "req/s", "series": ("all",)}, 3),
        (every(60, "Time,All,eu", "3 rps,1 rps"), {"series": ("All",)}, 3),
        ("minute,requests\n0,60\n5,120\n", {"unit": "req/min"}, 2),
        ("hour,requests\n0,1.5\n1,2.5\n", {"unit": "req/s"}, 2.5),
        ("requests\n3600\n7200\n", {"unit": "req/h"}, 2),
        ("hour,region,requests\n9,eu,3600\n9,Total,7200\n", {"series": ("Total",)}, 2),
    ],
)
def test_nothing_is_guessed(source, choice, busiest):
    with pytest.raises(InputError, match="--profile-"):
        assumed(source)
    assert assumed(source, **choice).busiest_rps == pytest.approx(busiest)


@pytest.mark.parametrize(
    ("source", "choice", "cause"),
    [
        ("profiles/kilo.csv", {"unit": "req/min"}, "states its own unit"),
        ("profiles/whole-rates.csv", {"unit": "ms"}, "not a unit of traffic"),
        ("profiles/second-series.csv", {"series": ("eu",)}, "Its series are: Requests, us-east"),
        ("requests\n5\n6\n", {"unit": "count"}, "has no times"),
        ("".join(f'{{"id": "a", "created": {at}}}\n' for at in LOG), {"unit": "req/s"}, "is a log"),
    ],
)
def test_a_choice_that_cannot_apply_is_refused(source, choice, cause):
    with pytest.raises(InputError, match=cause):
        assumed(source, **choice)


def test_a_bad_first_cell_does_not_hide_a_series():
    with pytest.raises(InputError, match="line 2, us: 'n/a' is not a number"):
        assumed("Time,eu,us\n09:00,1,n/a\n09:01,2,3\n", "req/s", ("all",))


def test_a_unit_in_full_width_brackets_is_read():
    assert assumed(every(60, "Time,Requests\uff08req/s\uff09", "7")).busiest_rps == 7
