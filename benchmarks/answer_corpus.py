"""Collects free-text answers from one small model on real vLLM or llama.cpp, to be marked later.

    python -m benchmarks.answer_corpus BANKING77.csv GSM8K.jsonl ENGINE MODEL ROUNDS >> new.jsonl

A round is nine requests: four Banking77 tickets, two GSM8K questions and one item of each
generated task. No request asks for structured output. With `--extend`, it asks only about items
that the corpus lacks, and favours held-out items and prompts that small models get right.
"""

import argparse
import csv
import hashlib
import json
import os
import random
import re
import signal
import subprocess
import tempfile
import urllib.request
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from bench.formats.generated_tasks import RECIPES, generate
from bench.measure.address import parse_address
from bench.measure.engine_command import engine_environment
from benchmarks import llama_cpp
from benchmarks.harness import TEST_ENGINE, downloaded, eventually, free_port

ROUND = ("banking77",) * 4 + ("gsm8k",) * 2 + tuple(RECIPES)
SCORERS = {"banking77": "label", "gsm8k": "number"} | {x: y.scorer for x, y in RECIPES.items()}
MAX_TOKENS = {"banking77": 80, "gsm8k": 256, "classification": 80, "extraction": 128, "summary": 96}
AT_ONCE = 48
# Each prompt is a system message and a user's message. Those named "sizeup" are release 0.2.0's.
PROMPTS = {
    "banking77": {
        "sizeup": (
            "Choose the one label that fits, from: {labels}. Reply with that label alone.",
            "{text}",
        ),
        "explain": (
            "",
            'A customer wrote: "{text}"\n\nThe possible intents are {labels}. '
            "Which one is this customer's intent? Explain briefly.",
        ),
        "think": (
            "You route a bank's support tickets. The categories are: {labels}.",
            "Ticket: {text}\n\nThink it through in one sentence, then give the category.",
        ),
        "question": (
            "",
            "Categories: {labels}\n\nMessage: {text}\n\nWhich category does the message belong to?",
        ),
        "few-shot": (
            "",
            "Classify the last message as one of: {labels}.\n\n"
            "Message: I forgot my passcode.\nIntent: passcode_forgotten\n\n"
            "Message: Please close my account for good.\nIntent: terminate_account\n\n"
            "Message: {text}",
        ),
    },
    "gsm8k": {
        "sizeup": (
            "Work out the answer. End with the final number on a line of its own.",
            "{text}",
        ),
        "none": ("", "{text}"),
        "brief": ("", "{text}\n\nGive the answer first, then explain it in one sentence."),
        "steps": ("", "{text}\n\nThink step by step, and keep it short."),
    },
    "classification": {
        "sizeup": (RECIPES["classification"].instruction, "{text}"),
        "none": ("", "{text}"),
        "explain": ("", "{text} Explain briefly."),
        "think": ("", "{text} Think it through, then give the category."),
        "why-not": ("", "{text} Say which it is, and why it is not the other."),
    },
    "extraction": {
        "sizeup": (RECIPES["extraction"].instruction, "{text}"),
        "short": ("", "{text}\n\nExtract customer, product, quantity and city as JSON."),
        "explain": (
            "",
            '{text}\n\nGive me JSON with the keys "customer", "product", "quantity" and "city" '
            "(where it is delivered). Explain briefly.",
        ),
        "few-shot": (
            "",
            "Note: Ada Moss ordered 3 chairs, for delivery to Rome.\n"
            '{{"customer": "Ada Moss", "product": "chair", "quantity": 3, "city": "Rome"}}\n\n'
            "Do the same for this note.\nNote: {text}",
        ),
    },
    "summary": {
        "sizeup": (RECIPES["summary"].instruction, "{text}"),
        "short": ("", "{text}\n\nSummarise the news about the new office."),
        "questions": (
            "",
            "{text}\n\nWhere and when does the office open, who leads it, and with how many staff?",
        ),
        "bullets": ("", "{text}\n\nList the key facts about the new office as bullet points."),
    },
}
# With `--extend`, these join the prompts above, and each is drawn twice as often.
EASIER_PROMPTS = {
    "gsm8k": {
        "worked": (
            "",
            "{text}\n\nThe calculations are done: {working}.\n\nState the answer in one sentence.",
        ),
        "conclude": (
            "You are a maths tutor. Explain the result briefly.",
            "Question: {text}\nWorking: {working}\nWhat is the final answer?",
        ),
    },
    "summary": {
        "four-facts": (
            "",
            "{text}\n\nIn one sentence, give all four facts about the new office: its city, its "
            "opening month, its leader's name and its number of staff.",
        ),
        "form": (
            "",
            "{text}\n\nFill in this form about the new office.\n"
            "City:\nOpening month:\nLed by:\nNumber of staff:",
        ),
    },
}
SHORT_LIST = 8
SHORTEST_QUESTIONS = 400
CORPUS = Path(__file__).parent / "data" / "marks"


def is_held_out(task, row):
    """Puts a third of the items aside, with all the answers to them."""
    return int.from_bytes(hashlib.sha256(f"{task} {row}".encode()).digest()[:8]) % 3 == 0


def read_tasks(banking77, gsm8k):
    """Gives each task's items in order, as their text, expected answers and calculations."""
    with banking77.open(newline="") as file:
        tasks = {"banking77": [(x["text"], [x["category"]], "") for x in csv.DictReader(file)]}
    tasks["gsm8k"] = []
    for item in map(json.loads, gsm8k.read_text().splitlines()):
        solution, number = item["answer"].split("####")
        working = "; ".join(re.findall("<<(.*?)>>", solution))
        tasks["gsm8k"].append((item["question"], [number.strip()], working))
    for name in RECIPES:
        tasks[name] = [
            (json.loads(item.request)["messages"][0]["content"], list(item.expected), "")
            for item in generate(name)[1]
        ]
    return tasks


def new_rows(task, items):
    """Lists the rows that the corpus lacks, repeating those to be drawn more often."""
    lines = [x for path in CORPUS.glob("*.jsonl") for x in path.read_bytes().splitlines()]
    used = {x["row"] for x in map(json.loads, lines) if x["task"] == task}
    rows = [x for x in range(1, len(items) + 1) if x not in used]
    if task == "gsm8k":
        worked = [x for x in rows if items[x - 1][2]]
        rows = sorted(worked, key=lambda x: len(items[x - 1][0]))[:SHORTEST_QUESTIONS]
    return rows + [x for x in rows if is_held_out(task, x)] * (2 if task in RECIPES else 1)


def draw(task, items, rows, chance, extend):
    """Picks an item and a prompt. Gives the corpus's record of them, and the request's body."""
    easier = EASIER_PROMPTS.get(task, {}) if extend else {}
    prompts = PROMPTS[task] | easier
    row, instruction = chance.choice(rows), chance.choice([*prompts, *easier])
    text, expected, working = items[row - 1]
    record = {"task": task, "row": row, "instruction": instruction, "scorer": SCORERS[task]}
    record["expected"] = expected
    labels = sorted({x[0] for _, x, _ in items}) if SCORERS[task] == "label" else []
    if task == "banking77" and instruction != "sizeup":
        # Small models are seldom right among 77 labels, and right answers are needed too.
        others = chance.sample([x for x in labels if x not in expected], SHORT_LIST - 1)
        labels = record["labels"] = chance.sample([*others, *expected], SHORT_LIST)
    if task == "gsm8k":
        record["question_numbers"] = re.findall(r"\$?\d+(?:[.,/]\d+)*%?", text)
    fields = {"text": text.strip(), "labels": ", ".join(labels), "working": working}
    messages = [
        {"role": role, "content": prompt.format(**fields)}
        for role, prompt in zip(("system", "user"), prompts[instruction], strict=True)
        if prompt
    ]
    body = {"messages": messages, "max_tokens": MAX_TOKENS[task]}
    # No seed is sent, since a batch of seeded requests crashes vLLM 0.32.0 on a CPU.
    return record, body | {"temperature": chance.choice((0, 0.7))}


def without_quotations(answer, text):
    """Replaces each sentence that an answer copies from a public item, to keep it out of git."""
    for sentence in re.split(r"(?<=[.?!])\s+", text):
        words = re.findall(r"\w+", sentence)
        if len(words) >= 5:
            answer = re.sub(r"\b" + r"\W+".join(words) + r"\b", "[…]", answer, flags=re.I)
    return answer


def ask(url, model, record, body):
    data = json.dumps(body | {"model": model}).encode()
    request = urllib.request.Request(
        f"{url}/v1/chat/completions", data, {"Content-Type": "application/json"}
    )
    with urllib.request.urlopen(request, timeout=900) as response:
        choice = json.load(response)["choices"][0]
    answer, cut_off = choice["message"]["content"], choice["finish_reason"] == "length"
    return record | {"answer": answer, "cut_off": cut_off}


@contextmanager
def serving_on_vllm(repository, name, log):
    """Gives the server's URL."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    executable = TEST_ENGINE / "bin" / "vllm"
    command = [executable, "serve", downloaded(repository), "--enforce-eager"]
    command += ["--served-model-name", name, "--host", "127.0.0.1", "--port", port]
    command += ["--max-model-len", 1024, "--generation-config", "vllm"]
    with log.open("wb") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=output,
            stderr=output,
            env=engine_environment(executable, cpu=True, mark="answer-corpus"),
            start_new_session=True,
        )

    def healthy():
        assert process.poll() is None, log.read_text()
        with suppress(OSError):
            return parse_address(url).get("/health")[0] == 200

    try:
        eventually(healthy, 300)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def serving(engine, model, folder):
    repository, log = f"HuggingFaceTB/{model}", folder / "server.log"
    if engine == "vllm":
        return serving_on_vllm(repository, model, log)
    # This build has no 16-bit instructions, and is quick only on batches large enough for BLAS.
    os.environ["LLAMA_ARG_CACHE_TYPE_K"] = os.environ["LLAMA_ARG_CACHE_TYPE_V"] = "f32"
    os.environ |= {"LLAMA_ARG_FLASH_ATTN": "off", "LLAMA_ARG_CTX_SIZE": str(768 * AT_ONCE)}
    model_file = llama_cpp.convert(repository, folder / "model.gguf", np.float32)
    return llama_cpp.serving(model_file, model, log, AT_ONCE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("banking77", type=Path)
    parser.add_argument("gsm8k", type=Path)
    parser.add_argument("engine", choices=("vllm", "llama.cpp"))
    parser.add_argument("model", help="such as SmolLM2-360M-Instruct")
    parser.add_argument("rounds", type=int)
    parser.add_argument("--extend", action="store_true")
    parser.add_argument("--only", choices=PROMPTS, help="ask about this task alone")
    options = parser.parse_args()
    tasks = read_tasks(options.banking77, options.gsm8k)
    source = {"engine": options.engine, "model": options.model}
    chance = random.Random(f"{options.engine} {options.model}")
    rows = {
        task: new_rows(task, items) if options.extend else range(1, len(items) + 1)
        for task, items in tasks.items()
    }
    names = [x for x in ROUND if options.only in (None, x)] * options.rounds
    requests = [draw(x, tasks[x], rows[x], chance, options.extend) for x in names]
    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(AT_ONCE) as pool,
        serving(options.engine, options.model, Path(folder)) as url,
    ):
        asked = [pool.submit(ask, url, options.model, *request) for request in requests]
        for done in as_completed(asked):
            record = done.result()
            task, row = record["task"], record["row"]
            if task not in RECIPES:
                record["answer"] = without_quotations(record["answer"], tasks[task][row - 1][0])
            held_out = is_held_out(task, row)
            print(json.dumps(record | source | {"held_out": held_out}), flush=True)


if __name__ == "__main__":
    main()
