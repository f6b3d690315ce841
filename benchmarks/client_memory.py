"""The client's peak memory over 100,000 requests, beside 1,000 as a baseline, and for sessions.

python -m benchmarks.client_memory
"""

import tempfile
from pathlib import Path

from benchmarks.harness import ruler, sizeup

AT_A_RATE = ("--rate", 2000)
AGENTS = ("--workload", "agent", "--users", 2000, "--think-time", 4)


def main():
    with tempfile.TemporaryDirectory() as folder, ruler("--tpot-ms", 1, core=0) as url:
        for requests, load in ((1000, AT_A_RATE), (100_000, AT_A_RATE), (20_000, AGENTS)):
            arguments = ["--endpoint", url, "--output-tokens", 8, *load]
            store = Path(folder) / f"{requests}.sqlite"
            outcome, run = sizeup(
                store, "measure", "ruler", *arguments, "--requests", requests, core=1
            )
            step = run["steps"][0]
            print(
                f"{run['workload']['name']}: {step['requests']:>7,} requests, "
                f"{step['failed']} failed, valid {step['valid']}: "
                f"peak {outcome.peak_mb:.0f} MB, steal {outcome.steal_pct:.1f}%"
            )


if __name__ == "__main__":
    main()
