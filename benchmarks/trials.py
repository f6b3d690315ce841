"""Reads the command line of a benchmark that tries named cases on many seeds."""

import argparse


def report_chosen_cases(description, cases, report):
    """Calls `report(name, seeds)` for each case on the command line, or for all if it has none."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help="; ".join(cases).replace("%", "%%")
    )
    parser.add_argument("--first-seed", type=int, default=200_000)
    parser.add_argument("--trials", type=int, default=200)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(cases):
        parser.error(f"There is no case called {min(unknown)!r}.")
    for name in options.cases or cases:
        report(name, range(options.first_seed, options.first_seed + options.trials))
