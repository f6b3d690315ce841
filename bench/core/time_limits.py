"""Sets the default time limits for a capacity search and for a single request."""

DEFAULT_BUDGET_S = 600.0
QUICK_BUDGET_S = 120.0
DEFAULT_TIMEOUT_S = 120.0
ANSWER_TIMEOUT_S = 600.0
"""A task's answers are not streamed, so the wait for one is longer than the wait for a token."""
