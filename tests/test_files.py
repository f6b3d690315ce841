"""Prompts, traces and traffic profiles, as people really save them."""

import json

import pytest

from bench.core.errors import InputError
from bench.core.workload import Message, Prompt, TraceRow
from bench.formats import cells
from bench.formats import text as text_module
from bench.formats.traffic import read_traffic
from bench.formats.uploads import read_upload

TRACE = (TraceRow(0, 1200, 44), TraceRow(1.5, 396, 109), TraceRow(4, 80, 7))
BURSTGPT = (
    "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\n"
    "5,ChatGPT,1200,44,1244,API log\n6,GPT-4,30,0,30,API log\n"
    "6.5,ChatGPT,396,109,505,API log\n9,ChatGPT,80,7,87,API log\n"
)
AZURE = (
    "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:46.2500000,1200,44\n"
    "2023-11-16 18:15:47.7500000,396,109\n2023-11-16 18:15:50.2500000,80,7\n"
)
MOONCAKE = [
    {
        "timestamp": int(row.at_s * 1000),
        "input_length": row.input_tokens,
        "output_length": row.output_tokens,
        "hash_ids": [0, 1],
    }
    for row in TRACE
]


@pytest.mark.parametrize(
    "data",
    [
        BURSTGPT.encode(),
        AZURE.encode(),
        f"```csv\n{AZURE}```\n".encode(),
        b"time,input tokens,output tokens\nms,tokens,tokens\n0,1200,44\n1500,396,109\n4000,80,7\n",
        "\n".join(map(json.dumps, MOONCAKE)).encode(),
        json.dumps(MOONCAKE[::-1], indent=2).encode("utf-16"),
        AZURE.lower().replace("\n", "\r\n").encode("utf-8-sig"),
        AZURE.replace("2023-11-16", "16/11/2023").replace(",", "\t").encode("utf-16"),
        BURSTGPT.replace(",", ";").replace(".", ",").replace("1200", "1.200").encode(),
        ("Traffic – March\n\n" + BURSTGPT.replace("1200", '"1,200"') + ",,,\n").encode("cp1252"),
        b"Time (ms);Input tokens;Output tokens\n0;1 200;44\n1500;396 tokens;109\n4000;80;7.0\n",
    ],
)
def test_every_spelling_of_a_trace_reads_alike(data):
    assert read_upload("trace", data).trace == TRACE


def user(text):
    return Message("user", text)


@pytest.mark.parametrize(
    "text",
    [
        '{"prompt": "Hi, you"}\n\n{"Prompt": "Où?\\nIci", "max_tokens": 9}\n',
        '["Hi, you", {"messages": [{"role": "user", "content": "Où?\\nIci"}], "max_tokens": 9}]',
        'id,prompt,output tokens\n1,"Hi, you",\n2,"Où?\nIci",9\n',
        'sep=;\nPROMPT;Max tokens\r\nHi, you;\r\n;\r\n"Où?\r\nIci";9\r\n',
    ],
)
def test_every_spelling_of_prompts_reads_alike(text):
    expected = (Prompt((user("Hi, you"),)), Prompt((user("Où?\nIci"),), 9))
    assert read_upload("prompts", text.encode()).prompts == expected


def test_a_single_column_of_prompts_needs_no_quotes():
    prompts = read_upload("p.csv", b"prompt\nHi, you\nBye; now\n").prompts
    assert prompts == (Prompt((user("Hi, you"),)), Prompt((user("Bye; now"),)))


def test_sharegpt_ends_on_the_user_and_takes_its_length_from_the_answer():
    turns = [
        ("gpt", "stray"),
        ("human", "a"),
        ("gpt", "b"),
        ("human", "c"),
        ("human", "d"),
        ("gpt", "x" * 80),
    ]
    items = [{"conversations": []}, {"conversations": [{"from": f, "value": v} for f, v in turns]}]
    expected = Prompt((user("a"), Message("assistant", "b"), user("c\n\nd")), 20)
    assert read_upload("share.json", json.dumps(items).encode()).prompts == (expected,)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "f is empty"),
        (b"PK\x03\x04", "not an .xlsx workbook"),
        (b"a,b\n1,2\n", "no header that Sizeup knows"),
        (b'{"prompt": "a"}\n{"prompt": \n', "f, line 3: not valid JSON"),
        (b'{"messages": [{"role": "usr", "content": "a"}]}', "the role 'usr' is not"),
        (b"time,input tokens,output tokens\n45246.76095,9,9\n45246.76099,9,9\n", "day numbers"),
        (b'{"prompt": "a"}\n{"title": "b"}', "f, line 2 has no prompt"),
        (b'{"ts": 1, "sent": 9, "received": 9}', 'a trace, it needs "timestamp"'),
        (b"[" * 100_000, "nested too deeply"),
        (b'id,prompt\n1,"never closed\n2,b\n', "quote is not closed"),
        (b"id,prompt\n1,Hi, you\n", "line 2 has more cells"),
        (
            BURSTGPT.replace("396", "many").encode(),
            "line 4, Request tokens: 'many' is not a number",
        ),
        (BURSTGPT.replace("396", "-3").encode(), "zero or more"),
        (
            b"time;input tokens;output tokens\n1,500;9;9\n2,500;9;9\n",
            "decimal comma or a thousands",
        ),
        (b"time,input tokens,output tokens\n01/02/2024,9,9\n02/02/2024,9,9\n", "either way round"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(data, message):
    with pytest.raises(InputError, match=message):
        read_upload("f", data)


def test_a_file_past_a_limit_is_refused_before_it_is_parsed(tmp_path):
    huge = tmp_path / "huge.csv"
    with huge.open("wb") as file:
        file.truncate(text_module.MAX_BYTES + 1)
    with pytest.raises(InputError, match="1 GB"):
        text_module.read_file(huge)
    with pytest.raises(InputError, match="1,000,000 rows"):
        read_upload("f", b"prompt\n" + b"a\n" * 1_000_001)


@pytest.mark.parametrize(
    "text",
    [
        "hour,requests\n0,1800\n1,0\n2,9000\n",
        "Monday\n\nHour;Requests\n00:00;1.800\n01:00;0\n02:00;9.000\n",
        'time,Requests per hour\n2026-03-01T23:00Z,"1,800"\n'
        '2026-03-02T00:00Z,0\n2026-03-02T01:00Z,"9,000"',
        "hour;req/s\n22;0,5\n23;0\n0;2,5\n",
        "Requests (per minute)\n30\n0\n150\n",
    ],
)
def test_every_spelling_of_a_profile_reads_alike(text):
    assert read_traffic("p", text.encode()).hourly_requests == (1800, 0, 9000)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hour,requests\n0,5\n1,7\nTotal,12\n", "line 4, hour: 'Total'"),
        ("time,requests\n09:00,5\n09:05,7\n09:15,7\n", "line 4, time: .* every interval"),
        ("hour,requests\n0,5\n1,\n", "a blank is not a number"),
        ("hour,requests\n0,0\n", "no traffic"),
        ("hour,visits\n0,5\n", "whether the values of visits are counts or rates"),
        ("hour,notes\n0,quiet\n", 'needs a column named "requests"'),
    ],
)
def test_a_profile_that_would_mislead_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_traffic("p", text.encode())


@pytest.mark.parametrize("text", ["1.200E+03", "1,200E+03", "1.2e3"])
def test_a_number_with_an_exponent_has_no_thousands_separator(text):
    assert cells.numbers([("here", text)], whole=True) == [1200]


def test_a_markdown_table_of_one_column_is_read():
    assert read_traffic("p", b"| rps |\n|---|\n| 1 |\n| 2 |\n").hourly_requests == (3600, 7200)
