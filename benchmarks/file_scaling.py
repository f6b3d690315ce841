"""Time and peak memory to read each kind of file at n and 10n rows, beside a plain read.

python -m benchmarks.file_scaling [n]
"""

import csv
import gc
import io
import json
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import openpyxl

from bench.formats.results.detect import read_results
from bench.formats.uploads import read_upload

Rows = list[dict[str, Any]]
ROWS = 1500
REPEATS = 3


def results(count: int) -> Rows:
    return [
        {"model": f"m{n // 10}", "rate": n % 10 + 0.5, "TTFT p99 (ms)": 100.25 + n}
        for n in range(count)
    ]


def trace(count: int) -> Rows:
    return [
        {"timestamp": n / 4, "prompt_tokens": 100 + n % 900, "completion_tokens": 1 + n % 200}
        for n in range(count)
    ]


def prompts(count: int) -> Rows:
    return [{"prompt": f"Sum up café order {n} in a line. " * 8} for n in range(count)]


def as_csv(rows: Rows) -> bytes:
    output = io.StringIO()
    csv.writer(output).writerows([list(rows[0]), *(row.values() for row in rows)])
    return output.getvalue().encode()


def as_lines(rows: Rows) -> bytes:
    return "\n".join(json.dumps(row, ensure_ascii=False) for row in rows).encode()


def as_workbook(rows: Rows) -> bytes:
    book, output = openpyxl.Workbook(), io.BytesIO()
    for row in [list(rows[0]), *(list(row.values()) for row in rows)]:
        book.active.append(row)
    book.save(output)
    return output.getvalue()


PLAIN: dict[Callable[[Rows], bytes], Callable[[bytes], object]] = {
    as_csv: lambda data: list(csv.DictReader(io.StringIO(data.decode()))),
    as_lines: lambda data: [json.loads(line) for line in data.splitlines()],
    as_workbook: lambda data: list(
        openpyxl.load_workbook(io.BytesIO(data), read_only=True).active.values
    ),
}
KINDS = (
    ("Results, CSV", results, as_csv, read_results),
    ("Results, .xlsx", results, as_workbook, read_results),
    ("Trace, CSV", trace, as_csv, read_upload),
    ("Trace, JSON lines", trace, as_lines, read_upload),
    ("Prompts, JSON lines", prompts, as_lines, read_upload),
)


def cost(read: Callable[[], object]) -> tuple[float, float]:
    """The least CPU time in ms, and peak MB from a read of its own, since tracing is slow."""
    times = []
    for _ in range(REPEATS):
        gc.collect()
        start = time.process_time()
        read()
        times.append(time.process_time() - start)
    tracemalloc.start()
    read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times) * 1000, peak / 1e6


def main(count: int) -> None:
    print(f"| File | Reader | CPU ms at {count:,} and {10 * count:,} rows | Peak MB |")
    print("|---|---|---|---|")
    for name, make, save, read in KINDS:
        files = [save(make(rows)) for rows in (count, 10 * count)]
        for label, reader in (("Sizeup", partial(read, "file")), ("Plain", PLAIN[save])):
            small, large = (cost(partial(reader, data)) for data in files)
            pairs = (f"{a:.1f}, {b:.1f} (×{b / a:.1f})" for a, b in zip(small, large, strict=True))
            print(f"| {name} | {label} | {' | '.join(pairs)} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else ROWS)
