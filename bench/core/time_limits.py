"""How long a capacity search and a request may take, unless the user says."""

DEFAULT_BUDGET_S = 600.0
QUICK_BUDGET_S = 120.0
DEFAULT_TIMEOUT_S = 120.0
ANSWER_TIMEOUT_S = 600.0
"""A task's answers come whole, so the wait for one is longer than for a token."""
