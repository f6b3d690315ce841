"""Derives the figures of the `agent` and `conversation` workloads from public traces.

    python -m benchmarks.session_figures WEKA_FOLDER MOONCAKE_FILE

The folder is `traces/` of github.com/callanjfox/kv-cache-tester, and the file is
`FAST25-release/traces/conversation_trace.jsonl` of github.com/kvcache-ai/Mooncake. Both are read as
Sizeup reads a user's files. docs/benchmarking.md describes the method.
"""

import sys
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import msgspec
import numpy as np
from msgspec.structs import replace

from bench.core import catalogue
from bench.formats.recorded_sessions import ASSUMED_TOKENS_PER_S, LONGEST_PAUSE_S
from bench.formats.uploads import read_path

AGENT_CONTEXT = 16_384


class Start(msgspec.Struct):
    tool_tokens: int
    system_tokens: int


def print_pauses(pauses_s: list[float]) -> None:
    spread = np.log([pause_s for pause_s in pauses_s if pause_s]).std()
    print(f"think_time_s = {fmean(pauses_s):.0f}\nthink_time_spread = {spread:.1f}")


def print_agent(folder: Path) -> None:
    rows = read_path(folder).trace
    files = (msgspec.json.decode(path.read_bytes(), type=Start) for path in folder.glob("*.json"))
    prefix_tokens = fmean(file.tool_tokens + file.system_tokens for file in files)
    input_tokens = fmean(row.input_tokens for row in rows)
    agent = replace(
        catalogue.workloads()["agent"],
        output_tokens=round(fmean(row.output_tokens for row in rows) / 10) * 10,
        turns=round(len(rows) / rows[-1].session),
    )
    shrunk = (
        replace(agent, input_tokens=n, shared_prefix_tokens=round(n * prefix_tokens / input_tokens))
        for n in range(AGENT_CONTEXT // 100 * 100, 0, -100)
    )
    agent = next(each for each in shrunk if each.context_needed() <= AGENT_CONTEXT)
    print(f"[agent]  # {len(rows):,} requests in {rows[-1].session:,} sessions")
    print(f"input_tokens = {agent.input_tokens}  # of {input_tokens:,.0f}")
    print(f"shared_prefix_tokens = {agent.shared_prefix_tokens}  # of {prefix_tokens:,.0f}")
    print(f"output_tokens = {agent.output_tokens}\nturns = {agent.turns}")
    later = [two for one, two in pairwise(rows) if one.session == two.session]
    print_pauses([row.pause_s or 0 for row in later])
    repeated = sum(row.repeated_tokens or prefix_tokens for row in rows) / len(rows) / input_tokens
    generated = agent.cached_tokens() / (agent.input_tokens or 1)
    print(f"# Repeated tokens: {repeated:.0%} in the traces, and {generated:.0%} in the workload")


def print_conversation(path: Path) -> None:
    answered_s: dict[int, float] = {}
    pauses_s = []
    for row in read_path(path).trace:
        if 0 < (pause_s := row.at_s - answered_s.get(row.session, np.inf)) <= LONGEST_PAUSE_S:
            pauses_s.append(pause_s)
        answered_s[row.session] = row.at_s + row.output_tokens / ASSUMED_TOKENS_PER_S
    print(f"\n[conversation]  # {len(pauses_s):,} pauses")
    print_pauses(pauses_s)


if __name__ == "__main__":
    print_agent(Path(sys.argv[1]))
    print_conversation(Path(sys.argv[2]))
