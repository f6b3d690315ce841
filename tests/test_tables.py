"""Units, numbers, times and encodings are read rightly or refused."""

import io
import json
from pathlib import Path

import openpyxl
import pytest

from bench.core.errors import InputError
from bench.formats import cells, text, traces
from bench.formats.results.detect import read_results
from bench.formats.uploads import read_upload

CASES = Path(__file__).with_name("cases")


def content(source):
    return (CASES / source).read_bytes() if "\n" not in source else source.encode()


def steps(source):
    return [reading.step for reading in read_results("f", content(source))]


@pytest.mark.parametrize(
    ("source", "field", "values"),
    [
        ("tables/throughput-tokens.csv", "output_tokens_per_s", [850, 640]),
        ("tables/throughput-tokens.csv", "throughput_rps", [None, None]),
        ("tables/failed-percent.csv", "failed", [0, 80, 0, 0]),
        ("tables/markdown.csv", "rate", [5]),
        ("tables/rate-inf.csv", "rate", [5, None]),
        ("tables/far.xlsx", "rate", [2.5, 5, 7.5]),
        ("model,throughput (toks/s)\nm,850", "output_tokens_per_s", [850]),
        ("model,throughput t/s\nm,850", "output_tokens_per_s", [850]),
        ("model,throughput\nm,850 tok/s", "output_tokens_per_s", [850]),
        ("model,throughput\n,tokens/s\nm,850", "output_tokens_per_s", [850]),
        ("model,throughput (req/h)\nm,7200", "throughput_rps", [2]),
        ("model,throughput (tok/s),throughput (req/s)\nm,850,2", "throughput_rps", [2]),
        ("model,rate\nm,120 rpm", "rate", [2]),
        ("model,rate,requests,failed %\nm,1,200,8", "failed", [16]),
    ],
)
def test_a_table_gives_its_right_values(source, field, values):
    assert [getattr(step, field) for step in steps(source)] == values


def test_other_columns_settle_the_decimal_mark():
    assert steps("tables/german.csv")[1].latency_ms["ttft"]["p99"] == 1450


def test_a_blank_model_is_the_one_above():
    assert [x.model for x in read_results("f", content("tables/merged-model.csv"))] == list("AABB")


def test_an_unused_column_is_named():
    (reading,) = read_results("f", b"model,rate,ITL p99 (ms)\nm,1,5")
    assert "ITL p99 (ms)" in reading.warnings[0]


def test_a_workbook_cell_shown_as_a_percentage_is_one():
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["model", "rate", "requests", "failed"])
    book.active.append(["m", 1, 1000, 0.08])
    book.active["D2"].number_format = "0%"
    book.save(saved)
    assert read_results("f", saved.getvalue())[0].step.failed == 80


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("tables/malformed-numbers.csv", r"line 2, TTFT p99 \(ms\): '1,2,3' is not a number"),
        ("model,throughput (tok/s/gpu)\nm,8", "'tok/s/gpu' is not a unit"),
        ("model,throughput\n,tok/s/gpu\nm,8", "line 2, throughput"),
        ("model,rate (tok/s)\nm,8", "wrong unit"),
        ("model,rate,failed (%)\nm,1,8", 'needs a "requests" column'),
        ("model;rate;TTFT p99 (ms)\nm;5;1.450", "decimal point or a thousands"),
    ],
)
def test_a_table_that_would_mislead_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        steps(source)


@pytest.mark.parametrize("cell", ["12.10.2024", "1 2", "1,23.5", "10²", "1_000", "nan", "."])
def test_a_malformed_number_is_refused(cell):
    with pytest.raises(InputError, match="not a number"):
        cells.numbers([("here", cell)])


def response(created, usage=True):
    tokens = {"prompt_tokens": 9, "completion_tokens": 5} if usage else None
    return json.dumps({"id": "c", "created": 1767225600 + created, "usage": tokens}) + "\n"


@pytest.mark.parametrize(
    ("source", "times"),
    [
        ("traces/epoch-seconds.csv", [0, 60]),
        ("traces/epoch-ns.csv", [0, 1.5]),
        ("traces/minutes.csv", [0, 30]),
        ("traces/midnight.csv", [0, 1, 3]),
        ("traces/openai-names.csv", [0, 1.5]),
        ("traces/arrived-at.csv", [0, 0.5, 1.2]),
        ("traces/gateway-log.csv", [0, 0.011763, 0.03961, 0.512682, 0.525238]),
        ("timestamp_ms,input_length,output_length\n0,1,1\n500,1,1", [0, 0.5]),
        (response(0, usage=False) + response(1) + response(4), [0, 3]),
    ],
)
def test_a_trace_gives_its_right_times(source, times):
    assert [row.at_s for row in read_upload("f", content(source)).trace] == times


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("traces/excel-mmss.csv", "line 2, TIMESTAMP: '17:04.0' has lost its date and hour"),
        ("timestamp,input_length,output_length\n0,1,1\n500,1,1", "timestamp_ms"),
        ("time,input tokens,output tokens\n0,1,1\n1500000000,1,1", "what unit"),
        ("prompts/stray-byte.csv", "f is not text in one encoding"),
    ],
)
def test_an_upload_that_would_mislead_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        read_upload("f", content(source))


def test_a_log_says_what_a_trace_reads_of_it():
    items = list(text.json_items("f", response(4) + response(1)))
    assert traces.times_of("f", items) == [1767225604, 1767225601]
    assert traces.times_of("f", [("f", {"prompt": "a"})]) is None
    assert traces.used_headers(items[0][1]) == {"created", "usage"}
    assert traces.used_headers(["timestamp", "startTime", "endTime"]) == {"startTime"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("rows", [0, 20_000])
def test_short_and_long_files_read_in_each_encoding(encoding, rows):
    written = "prompt\n" + "Hello there\n" * rows + "It’s £5 at the café\n"
    assert text.decode("f", written.encode(encoding)) == written


def test_a_table_of_exactly_the_limit_is_within_it(monkeypatch):
    assert text.decode("f", b"prompt\n" + b"a\n" * text.MAX_ROWS)
    monkeypatch.setattr(text, "MAX_ROWS", 3)
    assert len(read_upload("f", b"prompt\na\n\nb\nc\n").prompts) == 3
    with pytest.raises(InputError, match="limit of 3 rows"):
        read_upload("f", b"prompt\na\nb\nc\nd\n")
