"""Replays the transcripts in tests/golden, and fails if a command's output or status has changed.

A transcript is a list of commands, each on a line that starts with `$ `, followed by what it
printed. Its commands share one store, and run in a copy of tests/golden/inputs. `$ cat FILE` shows
an export, and `$ open-release VERSION` starts from that release's store.

To add a command, add its line. To record every transcript afresh, then review with `git diff`:

    RECORD_GOLDEN=1 ./run test tests/test_golden.py
"""

import difflib
import gzip
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
GOLDEN = TESTS / "golden"
PROMPT = "$ "
MASKS = {
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:[\d.]+(Z|\+00:00)?)?": "<time>",
    r"\b\d{4}-\d\d-\d\d\b( \d\d:\d\d UTC)?": "<date>",
    r"\b\d\d:\d\d UTC": "<time>",
    r"\b\d{1,2} [A-Z][a-z]{2,8} 20\d\d(,? (at )?\d\d:\d\d)?": "<date>",
    r"link=[a-z0-9]{20}": "link=<id>",
    r"-[0-9a-f]{8}\b": "-<digest>",
    r"(?<=[Ss]izeup )\d+\.\d+\.\d+": "<version>",
    r'(?<=sizeup_version": ")[^"]+': "<version>",
    r"genai-prices [\d.]+, (\w+ \d{4}|undated)": "genai-prices <version>",
}
LONG_FLOAT = re.compile(r"(?<![\w.])\d+\.\d{7,}(e-?\d+)?")


def masked(text):
    """Hides what depends on the machine, the date or chance."""
    text = text.replace(str(Path.cwd()), "<folder>")
    for pattern, mask in MASKS.items():
        text = re.sub(pattern, mask, text)
    text = LONG_FLOAT.sub(lambda number: repr(float(f"{float(number[0]):.6g}")), text)
    return [line.rstrip() for line in text.splitlines()]


def compact_json(value, indent=""):
    """Formats JSON with sorted keys, one to a line, except that small values stay on one line."""
    flat = json.dumps(value, ensure_ascii=False, sort_keys=True)
    if not isinstance(value, dict | list) or len(masked(flat)[0]) <= 100:
        return flat
    inner = indent + " "
    if isinstance(value, list):
        lines = [inner + compact_json(item, inner) for item in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    lines = [f'{inner}"{key}": {compact_json(value[key], inner)}' for key in sorted(value)]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def replay(command, cli, store):
    """Runs one command of a transcript, and returns the lines that belong under it."""
    program, *arguments = shlex.split(command)
    if program == "open-release":
        packed = TESTS / "releases" / arguments[0] / "store.sqlite.gz"
        store.write_bytes(gzip.decompress(packed.read_bytes()))
        return []
    if program == "cat":
        return masked(Path(arguments[0]).read_text(encoding="utf-8-sig"))
    assert program == "sizeup"
    status, out, err = cli(*arguments)
    if out and "--json" in arguments:
        out = compact_json(json.loads(out))
    errors = [f"[stderr] {line}".rstrip() for line in masked(err)]
    return [*masked(out), *errors, f"[exit {status}]"]


@pytest.mark.parametrize("transcript", sorted(GOLDEN.glob("*.txt")), ids=lambda path: path.stem)
def test_commands_print_what_they_printed(transcript, cli, store, tmp_path, monkeypatch, no_hub):
    monkeypatch.chdir(shutil.copytree(GOLDEN / "inputs", tmp_path / "work"))
    shutil.copytree(TESTS / "cases", "cases")
    recorded = transcript.read_text(encoding="utf-8").splitlines()
    replayed = []
    for line in recorded:
        if line.startswith(PROMPT):
            replayed += [line, *replay(line.removeprefix(PROMPT), cli, store), ""]
    replayed.pop()
    if os.environ.get("RECORD_GOLDEN"):
        transcript.write_text("\n".join(replayed) + "\n", encoding="utf-8")
    elif replayed != recorded:
        changes = difflib.unified_diff(recorded, replayed, "recorded", "now", lineterm="")
        pytest.fail(f"{transcript.name} differs:\n" + "\n".join(changes), pytrace=False)
