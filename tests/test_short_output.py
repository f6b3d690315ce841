"""By default a command prints about 20 lines within 100 columns, and --full prints the rest."""

import shlex
from itertools import takewhile

import pytest

WIDTH, LINES = 100, 20
TOO_LONG = "llama-3.1-8b --gpu 3090 --precision 16-bit --max-model-len 100000"


def is_short(text):
    lines = text.splitlines()
    return len(lines) <= LINES and max(map(len, lines)) <= WIDTH


def unwrapped(text):
    return " ".join(text.replace("#", "").split())


@pytest.mark.parametrize("asked", ["qwen3-8b --gpu 3090", "qwen3-32b --gpu 3090", TOO_LONG])
def test_fit_answers_first_and_lists_every_gpu_only_on_request(cli, asked):
    short, full = (cli("fit", *shlex.split(asked), *more).out for more in ([], ["--full"]))
    assert is_short(short), short
    assert short.splitlines()[2].startswith(("It fits.", "It does not fit."))
    assert ("B200" in short, "B200" in full) == (False, True)
    assert max(map(len, full.splitlines())) <= WIDTH


def test_fit_gives_the_options_that_would_make_a_model_fit(cli):
    out = cli("fit", *TOO_LONG.split()).out
    (suggestions,) = (line for line in out.splitlines() if line.startswith("Try: "))
    for options in suggestions.removeprefix("Try: ").split(", or "):
        asked = TOO_LONG.split()
        if (flag := options.split()[0]) in asked:
            del asked[asked.index(flag) : asked.index(flag) + 2]
        assert cli("fit", *asked, *options.split(), "--json").json["fits"]


def test_sentences_that_reach_a_page_name_no_option(cli):
    fitted = cli("fit", "qwen3-32b", "--gpu", "3090", "--max-model-len", 9000, "--json").json
    deployed = cli("deploy", "cpu-smollm2-135m", "--json").json
    sentences = [remedy["text"] for remedy in fitted["remedies"]] + fitted["warnings"]
    sentences += deployed["warnings"] + deployed["notes"] + deployed["differences"]
    assert [sentence for sentence in sentences if "--" in sentence] == []


@pytest.mark.parametrize("file_format", ["command", "compose", "systemd", "kubernetes", "alerts"])
def test_deploy_is_short_around_the_file_and_in_its_comments(cli, file_format):
    asked = ("deploy", "cpu-smollm2-135m", "--format", file_format, "--servers", 2)
    short, full, everything = cli(*asked), cli(*asked, "--full"), cli(*asked, "--json").json
    heading = "\n".join(takewhile(lambda line: line.startswith("#"), short.out.splitlines()))
    assert is_short(short.err), short.err
    assert short.out == full.out == everything["text"]
    assert is_short(heading), heading
    for sentence in everything["warnings"] + everything["notes"] + everything["differences"]:
        assert unwrapped(sentence) in unwrapped(full.err)


def test_deploy_always_says_what_bears_on_security(cli):
    result = cli("deploy", "cpu-smollm2-135m", "--host", "0.0.0.0")
    for text in map(unwrapped, (result.out, result.err)):
        assert "It speaks plain HTTP" in text
        assert "Never forward those ports" in text


@pytest.mark.parametrize(
    "command", ["predict qwen3-30b-a3b --gpu '2x 3090'", "rank --workload api --peak-rps 20"]
)
def test_predict_and_rank_fit_the_terminal(cli, command):
    result = cli(*shlex.split(command))
    lines = (result.out + result.err).splitlines()
    assert [line for line in lines if len(line) > WIDTH and not line.startswith("sizeup ")] == []
