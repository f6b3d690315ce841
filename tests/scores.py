"""Scores made from a string of marks."""

from bench.core.evaluation import Score


def scored(marks, **changes):
    usual = {"evaluation": "e", "task": "tickets", "task_key": "key", "scorer": "label"}
    return Score(marks=marks, **usual | {"numbers": tuple(range(1, len(marks) + 1))} | changes)
