"""Says why a model's imported log is not compared with the other models' logs of the same task."""

from collections.abc import Iterator, Sequence

from bench.compare.assessment import Assessment
from bench.core import prompt_settings
from bench.core.note import Note, Severity
from bench.core.prompt_settings import UNKNOWN


class LogNotPaired(Note, frozen=True):
    code, severity = "log_not_paired", Severity.HIGH
    name: str
    task: str
    own_key: str
    other_key: str

    def text(self) -> str:
        reason = _reason(self.own_key, self.other_key)
        return f"The log of {self.name} on {self.task} is not compared, because {reason}"


def find(candidates: Sequence[Assessment]) -> Iterator[Note]:
    """Finds the candidates whose log was left out in favour of the other candidates' logs."""
    used = next((each.score for each in candidates if each.score), None)
    for each in candidates:
        if used and each.candidate.unpaired_log:
            yield LogNotPaired(each.name, used.task, each.candidate.unpaired_log, used.task_key)


def _reason(own_key: str, other_key: str) -> str:
    own, other = prompt_settings.of_key(own_key), prompt_settings.of_key(other_key)
    if own is None or other is None:
        if own is other:
            return "its items or its metric differ from the other log's."
        return (
            "one log was imported by an earlier Sizeup, which did not record how the model was "
            "prompted. Import that log again."
        )
    if (own.task_version == UNKNOWN) != (other.task_version == UNKNOWN):
        return (
            "one log came without its results file, which says how the model was prompted. "
            "Import it again with that file beside it."
        )
    if own.shots != other.shots and UNKNOWN not in (own.shots, other.shots):
        cause = f"it is {own.shots}-shot and the other log is {other.shots}-shot"
    elif own.task_version != other.task_version:
        cause = (
            f"it is of version {own.task_version} of the task and the other log is of version "
            f"{other.task_version}"
        )
    elif own.chat_template != other.chat_template:
        cause = "only one of the logs used a chat template"
    elif own.system_instruction != other.system_instruction:
        cause = "the logs have different system instructions"
    elif (own.task_arguments, own.shots) != (other.task_arguments, other.shots):
        cause = "the logs have different task arguments"
    elif own.wording != other.wording:
        cause = "the logs' prompts differ in their wording or their examples"
    else:
        cause = "its tool, its items or its metric differ from the other log's"
    return f"{cause}. Run the models with the same settings, and import their logs."
