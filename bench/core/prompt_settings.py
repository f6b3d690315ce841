"""Records how another tool prompted a model, so that only logs with like prompts are paired.

The settings are the end of an imported task's key, which stores, bundles and links all keep.
"""

from typing import NamedTuple

UNKNOWN = "?"


class PromptSettings(NamedTuple):
    """What decides an imported log's prompts. Users' text is held only as a digest."""

    shots: str = UNKNOWN
    chat_template: str = UNKNOWN
    """Whether one was used: "yes" or "no". Each model has its own, so its text does not count."""
    system_instruction: str = UNKNOWN
    task_version: str = UNKNOWN
    task_arguments: str = UNKNOWN
    wording: str = UNKNOWN
    """The prompt's templates and the choice of examples, or else the first prompt itself."""

    def in_key(self, key: str) -> str:
        """Returns a task's key with these settings added."""
        return "|".join((key, *(value.replace("|", " ") for value in self)))


def of_key(key: str) -> PromptSettings | None:
    """Returns the settings in a task's key, or None if the log was imported without them."""
    _, *values = key.split("|")
    return PromptSettings(*values) if len(values) == len(PromptSettings._fields) else None
