"""Finds the lengths of the requests in a workload's file, for estimates."""

from msgspec import UNSET
from msgspec.structs import replace

from bench.core.run import Run
from bench.core.workload import TraceRow, Upload, Workload
from bench.predict.file_lengths import FileLengths, lengths_of
from bench.service import saved_inputs
from bench.service.library import Library


def _key(workload: Workload) -> tuple[object, ...]:
    answers = workload.with_thinking(0).output_tokens, workload.likely_output_tokens
    return workload.upload, workload.as_written, workload.arrival == "trace", answers


def keep_lengths(library: Library, workload: Workload, upload: Upload) -> None:
    """Keeps a file's lengths in memory, so that a comparison need not store the file itself."""
    if workload.upload:
        library.file_lengths[_key(workload)] = lengths_of(workload, upload)


def lengths_of_file(library: Library, workload: Workload) -> FileLengths | None:
    """Returns the lengths of a workload's file, or None if it was neither read nor stored."""
    digest, key = workload.upload, _key(workload)
    if digest and key not in library.file_lengths and saved_inputs.has_upload(library, digest):
        keep_lengths(library, workload, saved_inputs.load_upload(library, digest))
    lengths: FileLengths | None = library.file_lengths.get(key)
    return lengths


def keep_stand_in(library: Library, stand_in: Workload, lengths: FileLengths) -> None:
    """Records the lengths behind the generated workload that an estimate shows for a file."""
    library.file_lengths[stand_in.with_thinking(0)] = lengths


def lengths_behind(library: Library, workload: Workload) -> FileLengths | None:
    """Returns the lengths of the file that a run's workload is, or stands in for."""
    if workload.upload:  # a simulated spike has a prefix that its trace leaves out
        is_spike = workload.shared_prefix_tokens and workload.repeated_share is None
        return None if is_spike else lengths_of_file(library, workload)
    lengths: FileLengths | None = library.file_lengths.get(workload.with_thinking(0))
    return lengths


def with_its_rows(library: Library, run: Run, rows: tuple[TraceRow, ...]) -> tuple[Run, Upload]:
    """Gives a predicted run the rows that were replayed as its file, so that it can be stored."""
    workload = run.workload
    if workload.upload or not rows:
        return run, Upload()
    shared = workload.shared_prefix_tokens if workload.has_sessions else 0
    upload = Upload(trace=rows, shared_prefix_tokens=shared or UNSET)
    workload = replace(workload, upload=upload.digest())
    keep_lengths(library, workload, upload)
    return replace(run, workload=workload), upload
