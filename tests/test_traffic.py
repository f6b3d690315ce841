"""A profile's real peak, and what follows from it."""

import json

import pytest

from bench.compare import cost
from bench.compare.report.budget import assumptions_section
from bench.core.assumptions import Assumptions
from bench.core.errors import InputError
from bench.formats.traffic import read_traffic
from tests.test_tables import content


def assumed(source, **fields):
    return Assumptions(
        traffic_by="profile", **read_traffic("f", content(source))._asdict(), **fields
    )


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
        ("profiles/prometheus.json", 12, 300),
        ("time,requests\n09:00,300\n09:05,600\n", 2, 300),
        ("Time,eu,us\n09:00,1 req/s,2 req/s\n09:01,3 req/s,\n09:02,2 req/s,2 req/s\n", 4, 60),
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
    assert cost.billed_servers(given.peak, 10, given, "monthly") == 7
    assert cost.billed_servers(given.peak, 10, given, "hourly") == (7 + 1) / 2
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


def test_a_count_says_that_it_was_taken_as_one():
    given = assumed(every(300, "Time,Requests", "600"))
    assert (given.busiest_rps, "requests in each 5 min" in given.profile_detail.notes[0]) == (
        2,
        True,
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
        (every(300, "Time,Requests", "10.37"), "10.37 is no count of requests"),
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
