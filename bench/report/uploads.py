"""What a preview says of a user's own file, before anything is sent."""

from bench import wording
from bench.peaks import has_a_pace, peak_of
from bench.report.trace import peak_sentence
from bench.workload import Upload, Workload


def preview(workload: Workload, upload: Upload) -> list[str]:
    """Sentences for the page and the command. Empty for a generated workload."""
    if not workload.upload:
        return []
    if not upload.prompts:
        count = f"{len(upload.trace):,} requests in the trace"
    elif workload.arrival == "trace":
        count = f"{len(upload.prompts):,} requests, each with its own time"
    else:
        count = f"{len(upload.prompts):,} prompt{'s' * (len(upload.prompts) != 1)}"
    said = [f"{count}, about {workload.lengths()}.", *workload.file_notes]
    if workload.arrival == "trace" and has_a_pace(upload.trace):
        said.insert(1, peak_sentence(peak_of(upload.trace)))
    if workload.as_written:
        said.append(
            "Each goes as written and stops naturally, or at its own limit. Each pass through the "
            "file has a new cache_salt, so only what requests share within a pass is cached."
        )
    elif upload.prompts:
        forced = ", and its answer's length is forced" if workload.force_length else ""
        said.append(f"Each gets eight random words, to keep it out of the prefix cache{forced}.")
        said += [wording.not_as_written(workload.unsent)] if workload.unsent else []
    return said
